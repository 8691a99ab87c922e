# Needs the webhook's address: factline secret put ALERT_URL
# If the alert itself fails, the loop guard keeps that from raising another.
name: failed-run-alert
description: Tells a webhook which run failed, at which step, and why.
trigger:
  event: Fact.Run.Failed
steps:
  - id: alert
    run: webhook.send
    retry: {attempts: 3, delay: 1s, backoff: exponential}
    with:
      url: ${secret.ALERT_URL}
      body:
        run: ${trigger.run}
        playbook: ${trigger.playbook}
        step: ${trigger.step}
        kind: ${trigger.kind}
        error: ${trigger.error}
