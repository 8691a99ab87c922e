name: each
description: Doubles each item of a list, one step fact for each.
trigger:
  event: Fact.Http.Received
  filter: {route: each}
steps:
  - id: double
    run: data.set
    for_each: ${trigger.body.items}
    with:
      n: ${item * 2}
  - id: reply
    run: http.reply
    with:
      body:
        count: ${prev.results | length}
