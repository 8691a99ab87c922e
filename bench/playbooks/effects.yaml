name: effects
trigger:
  event: Fact.Http.Received
  filter: {route: effects}
steps:
  - id: save
    run: database.insert
    with:
      table: orders
      values: {n: "${trigger.body.n}"}
  - id: ask
    run: http.request
    with:
      url: ${secret.PEER_URL}
  - id: reply
    run: http.reply
    with:
      body:
        peer: ${steps.ask.body.status}
