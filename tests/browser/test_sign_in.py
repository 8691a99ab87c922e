from playwright.sync_api import expect


def sections(page):
    return page.get_by_role("navigation", name="Sections").get_by_role("link")


def test_a_credential_signs_in_and_out(console, shop):
    page = console.page
    console.open("runs")
    page.get_by_label("Credential").fill("admin:wrong")
    console.click("button", "Sign in")
    console.shows("That credential is wrong")
    console.was_refused(401)

    console.sign_in("runs")
    console.shows("No runs yet")
    page.reload()
    console.click("button", "Sign out")
    expect(page.get_by_label("Credential")).to_be_visible()
    assert shop.actors("Fact.Auth.Signed*") == [("admin", "console")] * 2


def test_a_link_signs_in_once_and_leaves_the_address(console, shop):
    page, link = console.page, shop.rows("console")[0]["url"]
    page.goto(link)
    console.shows("What the host has done")
    assert page.url == f"{shop.gateway}/console"

    page.context.clear_cookies()
    page.goto("about:blank")
    page.goto(link)
    console.shows("has been used")
    console.was_refused(401)


def test_a_reader_sees_all_and_decides_nothing(console, shop):
    run = shop.refund(7)
    page = console.sign_in(f"runs/{run}", shop.credential("auditor", "--read"))
    console.shows("Refund order 7?")
    expect(sections(page)).to_contain_text(["Overview", "Inbox", "Runs", "Facts", "Playbooks"])
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    console.open("secrets")
    console.shows("Not for this credential")


def test_an_approver_has_only_the_inbox(console, shop):
    shop.refund(7)
    page = console.sign_in("", shop.credential("finance", "--approve"))
    expect(sections(page)).to_have_count(1)
    console.click("button", "Reject")
    console.shows("Nothing waits for you")
    assert shop.actors("Fact.Approval.Decided") == [("finance", "console")]
