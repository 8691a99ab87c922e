# Needs the webhook's address: factline secret put ALERT_URL
name: deploy-alert
description: Tells a webhook who deployed what over MCP, and what changed.
trigger:
  event: Fact.Playbook.Deployed
  filter: {source: mcp}
steps:
  - id: alert
    run: webhook.send
    retry: {attempts: 3, delay: 1s, backoff: exponential}
    with:
      url: ${secret.ALERT_URL}
      body:
        actor: ${trigger.actor}
        name: ${trigger.name}
        version: ${trigger.version}
        diff: ${trigger.diff}
tests:
  - name: a deploy over MCP is reported
    input: {name: quote, version: 2, diff: ""}
    trigger: {source: mcp, actor: builder}
    results: {alert: {output: {status: 200}}}
    expect:
      calls:
        alert: {body: {actor: builder, name: quote, version: 2}}
  - name: a saved file is not
    trigger: {source: file}
    expect: {status: ignored}
