"""With FIREGOAT_SCREENSHOTS set to a folder, each page's picture is left there."""

import os
import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from server.servers import scripted

expect.set_options(timeout=60_000)
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        complaints = []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text)
        )
        yield page
        assert not complaints


def look(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
    if folder := os.environ.get("FIREGOAT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def press(place, name, role="button"):
    place.get_by_role(role, name=name, exact=True).first.click()


def fill(place, **fields):
    for label, value in fields.items():
        name = re.compile(f"^{label.replace('_', ' ')}")
        place.get_by_role("textbox", name=name).last.fill(value)


def test_every_flow(server, api, preview, page):
    page.goto(f"{server.url}/new.html")
    page.get_by_label("API key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    look(page, "sign-in")
    page.get_by_label("API key").fill(api.key)
    press(page, "Sign in")

    fill(
        page,
        Title="Send a first message",
        Task="Send a message with {{sdk}}.",
        End_goal="A message was sent.",
    )
    fill(page, sdk="the Acme SDK")
    press(page, "+ Add a check")
    fill(page, Slug="not an id", Criterion="The answer is easy to follow.")
    page.locator("[data-map=checks] select").select_option("human")
    press(page, "+ Add a scenario")
    fill(page, Scenario_name="No help")
    press(page, "+ Add a competitor")
    fill(page, Competitor_name="Rival", Its_site="https://rival.dev")
    press(page, "+ Add a secret")
    fill(page, Name="ACME_TOKEN", Value="token-canary-1")
    press(page, "Create prompt")
    expect(page.get_by_role("alert")).to_contain_text("cannot be an id")
    fill(page, Slug="readable")
    look(page, "new")
    press(page, "Create prompt")
    expect(page.get_by_text("Waits for review")).to_have_count(2)
    expect(page.get_by_text("✓ Succeeded")).to_have_count(1)
    (prompt,) = api.ok("GET", "/prompts")
    assert (prompt["templateDefaults"], prompt["env"]) == ({"sdk": "the Acme SDK"}, ["ACME_TOKEN"])

    press(page, "Review", "link")
    expect(page.get_by_role("article")).to_have_count(2)
    look(page, "review")
    press(page, "✓ True")
    expect(page.get_by_role("article")).to_have_count(1)
    fill(page, Note="It never says where the id is.")
    press(page, "✕ False")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    outcomes = sorted(run["outcome"] for run in api.ok("GET", "/runs"))
    assert outcomes == ["check_failed", "succeeded", "succeeded"]
    press(page, "Spot-check the judge", "link")
    expect(page.get_by_role("article")).to_have_count(3)

    press(page, "Insights", "link")
    press(page, "Add a card")
    fill(page, Title=HOSTILE)
    press(page, "Add")
    expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
    card = page.get_by_role("article").filter(has_text="Show how to print the id")
    card.locator("summary").click()
    card.locator("select").select_option("accepted")
    fill(card, Assignee="Docs team", Comment="In the next release.")
    look(page, "insights")
    press(card, "Save")
    expect(page.locator(".column.accepted")).to_contain_text("Docs team")

    press(page, "Benchmark", "link")
    expect(page.get_by_text("Against competitors")).to_be_visible()
    page.goto(f"{server.url}/prompt.html?id={prompt['id']}")
    press(page, "Archive Rival")
    expect(page.get_by_text("Archived", exact=True)).to_be_visible()
    press(page, "Edit")
    fill(page, Title="Send a message")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Send a message")
    look(page, "prompt")
    press(page, "Pass rate ›", "link")
    press(page, "Open the prompt", "link")
    page.locator(".runs th a").last.click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    look(page, "run")
    press(page, "Full report", "link")
    expect(page.locator("#rollout")).to_contain_text("sent msg_1")

    preview.open.clear()
    slow = api.create(
        scripted("curl -s https://docs.acme.com/hold", title="Read the docs", status="archived")
    )
    api.ok("PATCH", f"/prompts/{slow['id']}", {"runsPerEval": 5, "status": "active"})
    page.goto(server.url)
    press(page, "Read the docs", "link")
    press(page, "Request eval")
    press(page, "+ Point a hostname at a preview")
    fill(page, Hostname="docs.acme.com", Preview_URL=preview.target)
    look(page, "request")
    press(page, "Start")
    expect(page.get_by_role("status")).to_contain_text("0 of 5 runs ended · 4 running")
    look(page, "progress")
    press(page, "Cancel")
    expect(page.get_by_role("status")).to_contain_text("1 of 5 runs ended")
    preview.open.set()
    expect(page.get_by_text("✓ Succeeded")).to_have_count(4)

    press(page, "Setup", "link")
    fill(page, Name="acme", Value="credential-canary")
    press(page, "Add")
    expect(page.get_by_role("button", name="Remove acme")).to_be_visible()
    look(page, "setup")
    link = page.get_by_role("link", name="OpenAPI document").get_attribute("href")
    assert page.request.get(f"{server.url}/{link}").json()["openapi"]
    press(page, "Prompts", "link")
    look(page, "prompts")
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    for name in ("index.html", "new.html", "runs.html", "setup.html", f"prompt.html?id={prompt['id']}"):
        page.goto(f"{server.url}/{name}")
        look(page, f"phone-{name.partition('.')[0]}")
    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_visible()
    page.goto(f"{server.url}/runs.html")
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_session_serves_only_its_own_pages(paused):
    key, browser = paused.new_org().key, httpx.Client(base_url=paused.url, trust_env=False)
    foreign = {"Origin": "http://127.0.0.1:1"}
    assert browser.post("/sign-in.html", data={"key": key}, headers=foreign).status_code == 403
    assert browser.post("/sign-in.html", data={"key": key}, headers={"Host": "other.test"}).status_code == 421
    signed = browser.post("/sign-in.html?next=//other.test/a.html", data={"key": key})
    assert signed.headers["location"] == "index.html" and "HttpOnly" in signed.headers["set-cookie"]
    page = browser.get("/setup.html")
    assert (
        "unsafe" not in (policy := page.headers["content-security-policy"]) and "default-src 'none'" in policy
    )
    token = {"X-CSRF-Token": re.search(r'name="csrf" content="(\w+)"', page.text)[1]}
    cookie = {"Cookie": signed.headers["set-cookie"].partition(";")[0]}
    for headers, status in (
        ({}, 403),
        ({"X-CSRF-Token": "wrong"}, 403),
        (token | foreign, 403),
        (token | cookie | {"Host": "other.test", "Origin": "http://other.test"}, 401),
        (token, 201),
    ):
        assert browser.post("/api/v1/feedback", json={"message": "Hi"}, headers=headers).status_code == status
    assert browser.post("/sign-out", headers=token).is_success
    assert browser.get("/api/v1/feedback", headers=cookie).status_code == 401
