name: add-lead
description: Answers the add-lead tool.
trigger:
  event: Fact.Http.Received
  filter: {route: add-lead, method: MCP}
steps:
  - id: save
    run: database.insert
    with:
      table: leads
      values:
        company: ${trigger.body.company}
        email: ${trigger.body.email}
  # The long way to reply, which an outside service can use too; http.reply is the short one.
  # The host delivers to this address itself, whatever port it listens on.
  - id: answer
    run: webhook.send
    with:
      url: http://127.0.0.1:9099/in/_reply/${trigger.correlation_id}
      headers:
        authorization: Bearer ${secret.FACTLINE_INGEST}
      body:
        added: ${trigger.body.company}
tests:
  - name: it saves the lead and says so
    input: {company: Example Mill, email: sales@mill.example}
    results:
      save: {output: {table: leads, count: 1}}
    expect:
      calls:
        save: {values: {company: Example Mill, email: sales@mill.example}}
      reply: {body: {added: Example Mill}}
