name: nightly-watch
description: Tells the chat if the nightly job has not completed, whatever the reason.
trigger: {cron: "0 6 * * *", timezone: America/New_York, catch_up: latest}
steps:
  - id: completed
    run: fact.query
    with:
      type: Fact.Run.Completed
      where: {playbook: nightly-orders}
      since: 24h
      last: 1
  - id: alarm
    run: webhook.send
    if: ${not steps.completed.facts}
    retry: {attempts: 5, delay: 10s, backoff: exponential}
    with:
      url: ${secret.CHAT_URL}
      body:
        text: nightly-orders has not completed in the last 24 hours. See `factline runs`.
