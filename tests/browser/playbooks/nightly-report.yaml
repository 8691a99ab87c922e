name: nightly-report
description: Posts the day's orders to the team's chat.
trigger: {cron: "30 2 * * *", timezone: Europe/Berlin}
steps:
  - id: orders
    run: fact.query
    with: {type: Fact.App.Order.Placed, since: 24h}
  - id: post
    run: webhook.send
    if: ${steps.orders.facts | length > 0}
    with:
      url: ${secret.CHAT_URL}
      body: {text: "${steps.orders.facts | length} orders since yesterday"}
