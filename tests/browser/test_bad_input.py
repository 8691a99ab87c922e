"""What callers and playbooks write stays text, and stays small."""

import os

from playwright.sync_api import expect

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
MOST_ELEMENTS = 6000
# A debug build takes a minute for 100,000.
LONG_RUN = int(os.environ.get("LONG_RUN", 8000))


def on_route(name, step):
    trigger = f"{{event: Fact.Http.Received, filter: {{route: {name}}}}}"
    return f"name: {name}\ntrigger: {trigger}\nsteps:\n  - {step}\n"


def is_light(page):
    elements = page.locator("*").count()
    return elements < MOST_ELEMENTS and len(page.locator("main").text_content()) < 100_000


def test_markup_is_shown_as_text(console, shop):
    step = "{id: stop, run: flow.fail, with: {message: '${trigger.body.text}'}}"
    shop.deploy(on_route("shout", step) + f"description: '{MARKUP}'\n")
    run = shop.run("shout", {"text": MARKUP, MARKUP: {"href": "x"}}, "failed")
    shop.refund(1, MARKUP)
    page = console.sign_in()
    for path in ["", "inbox", "facts", f"runs/{run}", "playbooks", "playbooks/local/shout"]:
        console.open(path)
        console.shows(MARKUP)
        expect(page.locator("main :is(img, script)")).to_have_count(0)


def test_a_diff_hides_nothing(console, shop):
    step = "{id: keep, run: data.set, with: {n: 1}} # \u202e"
    shop.deploy("#\n" * 2500 + on_route("padded", step))
    console.sign_in("playbooks/local/padded?tab=versions")
    console.click("button", "Show more: 505 lines left")
    console.shows("# <U+202E>")


def test_a_large_payload_is_shortened_and_can_be_downloaded(console, shop):
    shop.deploy(on_route("keep", "{id: keep, run: data.set, with: {body: '${trigger.body}'}}"))
    run = shop.run("keep", {"text": "x" * 4_000_000}, "completed")
    page = console.sign_in("facts")
    console.shows("Run.Completed")
    assert is_light(page)
    console.open(f"runs/{run}")
    page.locator("summary").click()
    console.click("link", "Http.Received")
    console.shows("Fact.Http.Received", "Shortened from 3.8 MiB")
    assert is_light(page)
    with page.expect_download() as download:
        console.click("link", "Download the whole fact")
    assert download.value.path().stat().st_size > 4_000_000


def test_a_long_run_is_paged(console, shop):
    step = "{id: each, run: data.set, for_each: '${trigger.body}', with: {n: '${index}'}}"
    shop.deploy(on_route("long", step))
    page = console.sign_in(f"runs/{shop.run('long', [0] * LONG_RUN, 'completed')}")
    console.shows("each[0]")
    assert is_light(page)
    console.click("link", "Last")
    console.shows(f"each[{LONG_RUN - 1}]", "Run.Completed")
    assert is_light(page)
    # No index finds this, so the page goes on searching by itself.
    console.open("facts?where=route=long")
    console.shows("Http.Received")


def test_a_published_page_cannot_act_as_the_visitor(console, shop):
    run = shop.refund(7)
    script = f"""<p id=out></p><form method=post action=/api/runs/{run}/approve></form><script>
      const tried = (...request) => fetch(...request).then((r) => r.type, () => "blocked");
      const own = {{credentials: "include"}};
      Promise.all([
        tried("/api/facts", own),
        tried("/api/runs/{run}/approve", {{...own, method: "POST", mode: "no-cors"}}),
      ]).then(([read]) => (out.textContent = origin + " " + read));
    </script>"""
    arguments = f"{{name: trick, public: true, template: '{script}'}}"
    shop.deploy(on_route("publish", f"{{id: page, run: page.publish, with: {arguments}}}"))
    shop.run("publish", {}, "completed")
    console.sign_in()

    page = console.page.context.new_page()
    page.goto(f"{shop.gateway}/pages/trick")
    expect(page.locator("#out")).to_have_text("null blocked")
    page.evaluate("document.forms[0].submit()")
    expect(page.locator("body")).to_contain_text("another Origin")
    assert shop.api(f"runs/{run}")["status"] == "waiting"
