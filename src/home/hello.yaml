name: hello
description: Greets whoever calls. Edit it and save; the host reloads it.
trigger:
  event: Fact.Http.Received
  filter: {route: hello}
steps:
  - id: greet
    run: data.set
    with:
      message: "Hello, ${trigger.body.name | default('world')}!"
  - id: reply
    run: http.reply
    with:
      body: ${prev}
