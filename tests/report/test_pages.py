"""report.html and the dashboard, in Chromium."""

import base64
import http.client
import re
import shutil
import subprocess
import tracemalloc
from urllib.parse import urlsplit

import pytest
import samples
from jinja2 import DictLoader
from samples import HOSTILE, lane, run
from support import FIREGOAT, firegoat

from firegoat_ci.records.run import Source
from firegoat_ci.report.dashboard.site import NAV, Link, Site
from firegoat_ci.report.files import write_reports
from firegoat_ci.store.history import History
from firegoat_ci.store.insights import new_card

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PHONE = {"width": 360, "height": 700}
MARKUP = "<img src=x onerror=alert(1)>"


def report(made, out, make_artifacts=samples.artifacts):
    folder = samples.saved(made, out, make_artifacts)
    write_reports(made, folder)
    return (folder.path / "report.html").as_uri()


def fits_the_screen(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def test_from_the_verdict_to_the_evidence(page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report(run(lane("quickstart", "PFFUH"), lane("fine")), tmp_path))
    assert page.inner_text("h1") == "Failed: 1 of 2 lanes missed the gate"
    assert page.locator("#lane-0 tbody tr").first.inner_text().split() == ["Outcome", *"✓✕✕?…"]
    page.get_by_label("Rollout 2: Failed", exact=True).first.press("Enter")
    page.get_by_role("link", name="Turn 4", exact=True).first.click()
    assert page.inner_text("#turn-4.cited:focus mark") == samples.QUOTE
    assert "[31m" not in page.inner_text("#evidence")
    page.get_by_label("Search the trace").fill("PIP install")
    assert page.inner_text("[role=status]") == "1 of 5 turns"
    page.get_by_role("link", name="Network (2)").click()
    page.get_by_text("GET docs.acme.test/quickstart").click()
    assert page.get_by_text("content-type: text/markdown").is_visible()
    page.get_by_role("link", name="Diff").click()
    assert page.locator(".diff .pass").first.inner_text() == "+import acme"
    page.get_by_role("link", name="All lanes").click()
    assert page.get_attribute(".cell:focus", "title") == "Rollout 2: Failed"
    assert len(requests) == 1


def test_markup_shows_as_text_and_fits_a_phone(page, tmp_path):
    def artifacts(rollout):
        made = samples.artifacts(rollout, output=HOSTILE + "x" * 500)
        made.network[0].target, made.diff = f"/{MARKUP}", f"+{MARKUP}"
        made.trace.turns[1].calls[0].images = ["shot.png"]
        made.images = {"shot.png": base64.b64decode(PIXEL)}
        return made

    each = {"cause": HOSTILE, "quote": HOSTILE, "advice": [(HOSTILE, HOSTILE)]}
    url = report(run(lane("a", "FF", name=HOSTILE, task=HOSTILE, rollouts=each)), tmp_path, artifacts)
    page.set_viewport_size(PHONE)
    places = {"": "h1", "/trace": "#turn-4", "/network": ".exchange", "/diff": ".diff"}
    for place, selector in places.items():
        page.goto(url + (place and f"#rollout/a-1{place}"))
        assert MARKUP in page.locator(selector).first.inner_text()
        assert not page.locator("img[src=x]").count() and fits_the_screen(page)
    page.get_by_role("link", name="Screenshots (1)").click()
    assert (
        page.locator("#evidence img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 1
    )


def test_a_lost_trace_costs_only_itself(page, tmp_path):
    made = run(lane("a", "FPU"))
    made.lanes[0].rollouts[0].checks[1].slug = "constructor"  # every object of the page's script has one
    folder = samples.saved(made, tmp_path)
    shutil.rmtree(folder.rollout_path("a-1"))
    write_reports(made, folder)
    page.goto(f"{(folder.path / 'report.html').as_uri()}#rollout/a-1")
    assert "missing or damaged" in page.inner_text("#rollout .notice")


def test_writing_holds_one_rollout_at_a_time(tmp_path):
    made = run(lane("a", "P" * 100))
    folder = samples.saved(made, tmp_path, lambda each: samples.artifacts(each, output="word " * 20_000))
    tracemalloc.start()
    write_reports(made, folder)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000_000  # the traces come to 10 MB


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    history = History(folder / ".firegoat/history")
    for made in samples.past_runs(weeks=12):
        history.record(made, default_branch="main")
    odd = lane(
        "odd", "FF", name=MARKUP, task=MARKUP, rollouts={"advice": [(MARKUP, MARKUP)], "cause": MARKUP}
    )
    last = run(odd, day=80, release=MARKUP, source=Source(url="javascript:alert(1)"))
    history.record(last)
    history.add_edit(new_card(MARKUP, "Publish llms.txt", assignee=MARKUP))
    report(last, folder / "firegoat-results")
    return folder


@pytest.fixture(scope="module")
def served(project):
    with subprocess.Popen([FIREGOAT, "view"], cwd=project, stdout=subprocess.PIPE, text=True) as process:
        yield re.search(r"http://\S+", process.stdout.readline())[0]
        process.terminate()


def test_the_dashboard_by_keyboard(page, served):
    page.goto(served)
    page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Skip to the content"
    webhooks = page.locator(".tile", has_text="Receive a webhook")
    assert webhooks.locator("polygon.band").count() == 2 and webhooks.locator(".dot").count() == 12
    webhooks.get_by_role("link").press("Enter")
    page.get_by_text("Starts a new series").wait_for()
    page.get_by_role("link", name="Benchmark").press("Enter")
    page.get_by_role("heading", name="Against competitors").wait_for()
    ranking = page.locator("section", has_text="Your product").locator(".entrant a").all_inner_texts()
    assert ranking[-1] == "rival"
    assert page.get_by_text("codex · gpt-5.5").first.is_visible()
    page.get_by_role("link", name="Releases").press("Enter")
    page.locator("summary", has_text="v1.2.0").press("Enter")
    assert page.locator("details[open]").get_by_text("acme-api@4f9c21ab").is_visible()
    page.get_by_role("link", name="Insights").press("Enter")
    card = page.locator(".insight", has=page.get_by_role("heading", name=MARKUP))
    card.locator("summary").press("Enter")
    card.get_by_role("link", name="odd-1").press("Enter")
    assert samples.QUOTE in page.inner_text("#turn-4.cited")


def test_the_export_on_a_phone_in_the_dark(page, project):
    assert firegoat("view", "--export", "site", cwd=project).returncode == 0
    site = project / "site"
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    for name in ("index", "benchmark", "releases", "insights", "lane-odd-*"):
        page.goto(next(site.glob(f"{name}.html")).as_uri())
        assert fits_the_screen(page), name
        assert page.evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(20, 19, 18)"
        assert name == "benchmark" or MARKUP in page.inner_text("main")
        assert not page.locator("img[src=x], script, [style], [href^=javascript]").count()
    assert "#c0262d" in (site / "badge.svg").read_text()
    for path in site.glob("*.html"):
        assert all((site / name).exists() for name in re.findall(r'href="([^#"]+)', path.read_text()))


def test_export_leaves_other_files_alone(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    refused = firegoat("view", "--export", ".", cwd=tmp_path)
    assert refused.returncode == 2 and (tmp_path / "index.html").read_text() == "mine"
    Site(History(tmp_path / "none")).export(tmp_path / "site")
    assert "No results yet" in (tmp_path / "site/index.html").read_text()
    assert "no data" in (tmp_path / "site/badge.svg").read_text()


def test_view_answers_only_to_localhost_and_only_with_pages(served):
    def status(path, **headers):
        connection = http.client.HTTPConnection(urlsplit(served).netloc)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            response.read()
            return response.status

    assert [status("/"), status("/", Host="rebound.test"), status("/runs/../report.html")] == [200, 421, 404]


def test_a_server_can_extend_the_pages(project):
    own = '{% extends "dashboard/insights.html" %}{% block card_actions %}EDIT {{ card.id }}{% endblock %}'
    site = Site(
        History(project / ".firegoat/history"),
        nav=[*NAV, Link("Setup", "setup.html")],
        templates=DictLoader({"insights.html": own}),
    )
    html = site.render("insights.html")
    assert f"EDIT {site.board[0].cards[0].id}" in html and 'href="setup.html"' in html
