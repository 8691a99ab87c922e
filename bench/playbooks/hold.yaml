name: hold
description: Waits a day for a fact that never comes.
trigger:
  event: Fact.Http.Received
  filter: {route: hold}
steps:
  - id: reply
    run: http.reply
    with:
      body: {held: true}
  - id: hold
    run: flow.wait
    timeout: 1d
    with:
      event: Fact.App.Released
      filter:
        run: ${run.id}
