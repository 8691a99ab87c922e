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
