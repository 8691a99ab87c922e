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
tests:
  - name: it is silent after a good night
    results:
      completed: {output: {facts: [{type: Fact.Run.Completed}]}}
    expect: {calls: {alarm: []}}
  - name: it raises the alarm after none
    results:
      completed: {output: {facts: []}}
      alarm: {output: {status: 200}}
    expect:
      calls:
        alarm: {url: "${secret.CHAT_URL}"}
