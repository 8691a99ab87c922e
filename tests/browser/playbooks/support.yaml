name: support
tool:
  description: Answers a customer's question about prices.
  input_schema:
    type: object
    properties: {question: {type: string}}
    required: [question]
steps:
  - id: answer
    run: llm.chat
    with:
      model: gpt-4o
      api_base: ${secret.MODEL_URL}
      api_key: ${secret.MODEL_KEY}
      prompt: ${trigger.body.question}
      tools: [builtin://calculator]
  - id: reply
    run: http.reply
    with: {body: "${prev.text}"}
