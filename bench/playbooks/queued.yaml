name: queued
trigger:
  event: Fact.App.Batch
steps:
  - id: wait
    queue: bench
    for_each: ${trigger.items}
    parallel: 200
    run: http.request
    with: {url: "${trigger.url}"}
