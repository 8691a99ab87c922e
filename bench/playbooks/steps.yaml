name: steps
description: Adds one to n, doubles that and takes one away, a step each.
trigger:
  event: Fact.Http.Received
  filter: {route: steps}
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
