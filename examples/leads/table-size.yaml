name: table-size
description: Answers the table-size tool.
trigger:
  event: Fact.Http.Received
  filter: {route: table-size, method: MCP}
steps:
  - id: measure
    run: database.count
    with:
      table: ${trigger.body.table}
  - id: answer
    run: http.reply
    with:
      body:
        table: ${steps.measure.table}
        rows: ${steps.measure.count}
