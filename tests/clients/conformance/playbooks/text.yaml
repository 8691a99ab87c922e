name: text
trigger:
  event: Fact.Http.Received
  filter: {route: text}
steps:
  - id: answer
    run: http.reply
    with:
      body: A line of text.
