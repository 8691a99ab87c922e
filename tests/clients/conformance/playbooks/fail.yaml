name: fail
trigger:
  event: Fact.Http.Received
  filter: {route: fail}
steps:
  # The suite sends no arguments, and a missing value fails the step.
  - id: answer
    run: http.reply
    with:
      body: ${trigger.body.reason}
