name: refund
description: Pays a refund once a person has approved it.
trigger:
  event: Fact.Http.Received
  filter: {route: refunds}
steps:
  - id: approval
    run: flow.approve
    with:
      message: "Refund order ${trigger.body.order}? The customer wrote: ${trigger.body.reason}"
  - id: pay
    run: webhook.send
    with:
      url: ${secret.PAYMENTS_URL}
      body: {refund: "${trigger.body.order}"}
