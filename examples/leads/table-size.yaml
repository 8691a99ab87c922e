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
tests:
  - name: it counts the table that is asked for
    input: {table: leads}
    results:
      measure: {output: {table: leads, count: 2}}
    expect:
      calls: {measure: {table: leads}}
      reply: {body: {table: leads, rows: 2}}
