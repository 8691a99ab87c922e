name: deploy
description: Puts each approved push to main on the web server, and rolls back if it is not healthy.
trigger:
  event: Fact.Http.Received
  filter: {route: push, body.ref: refs/heads/main}
  if: ${not trigger.body.deleted}
  auth: {scheme: github, secret: HOOK_KEY}
  dedupe: ${trigger.headers["x-github-delivery"]}
concurrency: {key: web, limit: 1}
steps:
  - id: approval
    run: flow.approve
    timeout: 12h
    with:
      message: Deploy ${trigger.body.after}, pushed by ${trigger.body.pusher.name}?
  - id: before
    run: ssh.run
    retry: {attempts: 3, delay: 5s}
    with:
      host: web
      argv: [git, -C, /srv/app, rev-parse, HEAD]
  - id: release
    run: ssh.run
    with:
      host: web
      command: cd /srv/app && git fetch --quiet && git checkout --quiet --detach "$COMMIT" && ./restart
      env:
        COMMIT: ${trigger.body.after}
  - id: health
    run: http.request
    # While it restarts, the app may refuse connections, or the old version may still answer.
    retry: {attempts: 10, delay: 2s}
    repeat:
      until: ${last.status == 200 and last.body.commit == trigger.body.after}
      delay: 2s
      max: 30
    with:
      url: https://app.example.com/health
      accept_status: [502, 503]
  - id: announce
    run: webhook.send
    retry: {attempts: 3, delay: 1s, backoff: exponential}
    on_error: continue
    with:
      url: ${secret.CHAT_URL}
      body:
        text: Deployed ${trigger.body.after}, approved by ${steps.approval.by}.
on_failure:
  - id: roll_back
    run: ssh.run
    if: ${error.step in ["release", "health"]}
    retry: {attempts: 3, delay: 5s}
    # The chat must hear of a rollback that failed, too.
    on_error: continue
    with:
      host: web
      command: cd /srv/app && git checkout --quiet --detach "$COMMIT" && ./restart
      env:
        COMMIT: ${steps.before.stdout | trim}
  - id: complain
    run: webhook.send
    retry: {attempts: 3, delay: 1s, backoff: exponential}
    with:
      url: ${secret.CHAT_URL}
      body:
        text: >-
          ${trigger.body.after} was not deployed. ${error.step}: ${error.message}.
          ${"The server was not changed." if error.step not in ["release", "health"]
          else "It was rolled back." if steps.roll_back.code is defined
          else "THE ROLLBACK FAILED."}
tests:
  - name: a healthy release stays
    input: &push {ref: refs/heads/main, after: new, deleted: false, pusher: {name: ci}}
    trigger: &delivery {headers: {x-github-delivery: "1"}}
    results: &results
      approval: {output: {by: "os:deploy"}}
      before: {output: {code: 0, stdout: "old\n"}}
      release: {output: {code: 0}}
      health: [{output: {status: 503}}, {output: {status: 200, body: {commit: new}}}]
      announce: {output: {status: 200}}
      roll_back: {output: {code: 0}}
      complain: {output: {status: 200}}
    expect:
      calls:
        release: {env: {COMMIT: new}}
        roll_back: []
  - name: a release that is never healthy is rolled back
    input: *push
    trigger: *delivery
    results:
      <<: *results
      health: {output: {status: 503}}
    expect:
      error: {step: health}
      calls:
        roll_back: {env: {COMMIT: old}}
