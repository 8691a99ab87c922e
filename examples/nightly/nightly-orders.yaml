name: nightly-orders
description: Copies the shop's orders into PostgreSQL, mails the totals and publishes them.
trigger: {cron: "30 2 * * *", timezone: America/New_York, catch_up: latest}
concurrency: {key: orders, limit: 1}
steps:
  - id: token
    run: http.request
    sensitive: true
    retry: &patiently {attempts: 5, delay: 1s, backoff: exponential}
    with:
      method: POST
      url: https://shop.example.com/oauth/token
      basic_auth: {username: nightly-orders, password: "${secret.CLIENT_SECRET}"}
      form: {grant_type: client_credentials}
  - id: pages
    run: http.request
    retry: *patiently
    repeat:
      until: ${not last.body.next}
      max: 1000
    with:
      url: https://shop.example.com/orders
      headers:
        authorization: Bearer ${steps.token.body.access_token}
      query:
        cursor: ${last.body.next | default(none)}
  - id: save
    run: database.upsert
    for_each: ${steps.pages.results}
    if: ${item.body.orders}
    retry: *patiently
    with:
      database: warehouse
      table: orders
      key: id
      values: ${item.body.orders}
  - id: totals
    run: database.query
    retry: *patiently
    with:
      database: warehouse
      sql: >-
        SELECT customer, count(*) AS orders, sum(total) AS total
        FROM orders GROUP BY customer ORDER BY total DESC
  - id: mail
    run: mail.send
    retry: *patiently
    with:
      to: sales@example.com
      subject: Orders on ${run.started_at | date}
      text: The totals of ${steps.totals.rows | length} customers are attached.
      attachments:
        - name: totals.csv
          content: ${steps.totals.rows | to_csv}
  - id: dashboard
    run: page.publish
    needs: [totals]
    with:
      name: orders
      template: |
        <h1>Orders on {{ day }}</h1>
        <table>
          <tr><th>Customer</th><th>Orders</th><th>Total</th></tr>
          {% for row in rows %}
          <tr><td>{{ row.customer }}</td><td>{{ row.orders }}</td><td>{{ row.total }}</td></tr>
          {% endfor %}
        </table>
      data:
        day: ${run.started_at | date}
        rows: ${steps.totals.rows}
