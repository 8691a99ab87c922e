name: order-intake
description: Prices an order, reserves its items and charges the card.
trigger:
  event: Fact.Http.Received
  filter: {route: orders, method: POST}
steps:
  - id: price
    run: data.set
    with:
      total: ${trigger.body.items | map(attribute="price") | sum}
  - id: reserve
    run: webhook.send
    for_each: ${trigger.body.items}
    parallel: 2
    with:
      url: ${secret.STOCK_URL}
      body: {sku: "${item.sku}"}
  # The provider is often busy.
  - id: charge
    needs: [price]
    run: webhook.send
    retry: {attempts: 3, delay: 20ms, backoff: exponential}
    with:
      url: ${secret.PAYMENTS_URL}
      body: {card: "${trigger.body.card}", amount: "${steps.price.total}"}
  - id: placed
    needs: [reserve, charge]
    run: fact.emit
    with:
      type: Fact.App.Order.Placed
      data: {order: "${trigger.body.order}", total: "${steps.price.total}"}
on_failure:
  - id: note
    run: fact.emit
    with:
      type: Fact.App.Order.Lost
      data: {order: "${trigger.body.order}", step: "${error.step}"}
