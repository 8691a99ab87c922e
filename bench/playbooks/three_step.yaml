name: three_step
tool:
  description: Adds one to n, doubles that and takes one away, a step each.
  input_schema:
    type: object
    required: [n]
    properties:
      n: {type: integer}
steps:
  - id: add
    run: data.set
    with:
      n: ${trigger.body.n + 1}
  - id: double
    run: data.set
    with:
      n: ${prev.n * 2}
  - id: subtract
    run: data.set
    with:
      n: ${prev.n - 1}
  - id: reply
    run: http.reply
    with:
      body:
        result: ${prev.n}
