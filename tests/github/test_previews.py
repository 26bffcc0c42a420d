import pytest
from standins.github import BASE, HEAD

from firegoat_ci.definitions.plan import Secret, Target
from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.github.events import Subject
from firegoat_ci.github.hosts import Announcement
from firegoat_ci.github.previews import Previews, concerns_us
from firegoat_ci.github.shapes import Account

HOST = "docs.acme.com"
HEADERS = {"x-bypass": Secret("BYPASS")}
VERCEL = "https://acme-4f2a.vercel.app"
PAGES = """<table><tr><td><strong>Branch Preview URL:</strong></td><td>
<a href='https://changes.acme.pages.dev'>https://changes.acme.pages.dev</a></td></tr>
<tr><td><strong>Preview URL:</strong></td><td>
<a href='https://4f2a9c1e.acme.pages.dev'>https://4f2a9c1e.acme.pages.dev</a></td></tr></table>"""


@pytest.fixture
def find(api):
    def find(name, *, minutes=1, headers=HEADERS, trigger=None):
        previews = Previews(api, Subject(HEAD, trigger=trigger), print)
        target = previews.resolve({HOST: Target(deployment=name, headers=headers)}, [HOST], minutes * 60)[
            HOST
        ]
        assert (target.deployment, target.headers) == (None, headers)
        return target.url

    return find


def test_each_host_is_found_on_a_commit_that_has_them_all(github, find):
    github.add_deployment("Preview – docs", "success", VERCEL, by="vercel[bot]")
    github.add_deployment("Preview – storybook", "success", "https://story.vercel.app", by="vercel[bot]")
    github.add_deployment("staging", "success", "https://acme-x.mintlify.site", by="mintlify[bot]")
    github.add_deployment("api PR #2", "success", target_url="https://api-2.onrender.com", by="render[bot]")
    netlify, docs = (
        "https://deploy-preview-2--acme.netlify.app",
        "https://acme--2.org.readthedocs.build/en/2/",
    )
    github.add_status(
        "netlify/acme/deploy-preview", "pending", "https://app.netlify.com/x", by="netlify[bot]"
    )
    github.add_status("netlify/acme/deploy-preview", "success", netlify, by="netlify[bot]")
    github.add_status("docs/readthedocs:acme", "success", docs, by="read-the-docs-community[bot]")
    github.add_check("Cloudflare Pages", "success", PAGES, app="cloudflare-workers-and-pages")
    for number in range(120):
        github.add_status(f"tests/{number}", "success", by="ci[bot]")
    assert find("preview - Docs") == VERCEL
    assert find("staging") == "https://acme-x.mintlify.site"
    assert find("api PR #2") == "https://api-2.onrender.com"
    assert find("netlify/acme/deploy-preview") == netlify
    assert find("docs/readthedocs:acme") == docs
    assert find("Cloudflare Pages") == "https://4f2a9c1e.acme.pages.dev"


def test_an_alias_of_the_previous_commit_is_not_taken(github, find):
    alias = "https://deploy-preview-2--acme.netlify.app"
    github.add_status("deploy", "success", alias, by="netlify[bot]", sha=BASE)
    github.add_status("deploy", "pending", alias, by="netlify[bot]")
    github.on_request = lambda _: (
        len(github.requests) == 11 and github.add_status("deploy", "success", alias, by="netlify[bot]")
    )
    assert find("deploy") == alias
    assert len(github.requests) >= 11


def test_waiting_costs_few_requests_and_ends_by_listing_what_there_is(github, find):
    github.add_deployment("Preview – storybook", "success", VERCEL, by="vercel[bot]")
    github.denied.add(("GET", "check-runs"))
    with pytest.raises(FiregoatError, match=r"(?s)after 5 minutes.*'Preview – storybook'.*checks: read"):
        find("Preview", minutes=5)
    assert len(github.requests) < 30
    assert sum(request.status != 304 for request in github.requests) == 3


@pytest.mark.parametrize(
    "deployments",
    [
        [("Preview – app", "vercel[bot]"), ("Preview – storybook", "vercel[bot]")],
        [("Preview", "vercel[bot]"), ("Preview", "github-actions[bot]")],
        [("Preview", "github-actions[bot]"), ("Preview", "github-actions[bot]")],
    ],
)
def test_ambiguity_is_an_error_that_lists_the_candidates(github, find, deployments):
    for number, (name, by) in enumerate(deployments):
        github.add_deployment(name, "success", f"https://site{number}.vercel.app", by=by)
    with pytest.raises(UsageError, match="several previews") as error:
        find("Preview")
    assert all(f"- '{name}'" in str(error.value) for name, _ in deployments)


def test_a_redeploy_replaces_the_first_and_a_jobs_own_check_is_passed_over(github, find):
    github.add_deployment("Preview", "success", "https://old.vercel.app", by="vercel[bot]")
    github.add_deployment("Preview", "success", VERCEL, by="vercel[bot]")
    github.add_deployment("Preview", None, by="github-actions[bot]")
    github.add_check("preview", "success", app="github-actions")
    assert find("Preview") == VERCEL


def test_an_inactive_deployment_counts_only_where_its_url_stays_with_the_commit(github, find):
    for name, by in (("Preview", "vercel[bot]"), ("staging", "mintlify[bot]")):
        statuses = github.add_deployment(name, "success", VERCEL, by=by)["statuses"]
        statuses.insert(0, {**statuses[0], "state": "inactive"})
    github.add_deployment("Preview – skipped", "inactive", VERCEL, by="vercel[bot]")
    assert find("Preview") == VERCEL
    for name in ("staging", "Preview – skipped"):
        with pytest.raises(FiregoatError, match="failed, was skipped"):
            find(name)


@pytest.mark.parametrize(
    ("state", "url"), [("failure", None), ("success", "https://app.netlify.com/deploys/1")]
)
def test_a_failed_or_skipped_build_ends_the_wait(github, find, state, url):
    github.add_status("deploy", state, url, by="netlify[bot]")
    with pytest.raises(FiregoatError, match="failed, was skipped or links to no site"):
        find("deploy")
    assert len(github.requests) == 3


@pytest.mark.parametrize(
    ("by", "url", "trusted"),
    [
        ("Codertocat", "https://anywhere.example", True),
        ("github-actions[bot]", "https://anywhere.example", True),
        ("vercel[bot]", "https://pr-2.preview.acme.com", True),
        ("stranger", VERCEL, False),
        ("other[bot]", VERCEL, False),
        ("netlify[bot]", VERCEL, False),
        ("vercel[bot]", "https://vercel.app.evil.example", False),
        ("vercel[bot]", "https://a.vercel.app@evil.example", False),
    ],
)
def test_secret_headers_go_only_to_a_url_from_a_trusted_poster(github, api, find, by, url, trusted):
    github.add_deployment("Preview", "success", url, by=by)
    assert find("Preview", headers={}) == url
    if trusted:
        assert find("Preview") == url
        return
    with pytest.raises(FiregoatError, match="were not sent"):
        find("Preview")
    passed_in = Previews(
        api, Subject(HEAD, trigger=Announcement("Preview", "ready", url, Account(login=by))), print
    )
    with pytest.raises(FiregoatError, match="were not sent"):
        passed_in.resolve({HOST: Target(url=url, headers=HEADERS)}, [], 0)


def test_a_dispatch_carries_its_own_preview(find):
    trigger = Announcement("preview - docs", "ready", VERCEL, Account(login="vercel[bot]", type="Bot"))
    assert find("Preview – docs", trigger=trigger) == VERCEL


@pytest.mark.parametrize(
    ("event", "name", "state", "target", "ours"),
    [
        ("deployment_status", "Preview – docs", "ready", Target(deployment="Preview - docs"), True),
        ("deployment_status", "Preview – docs", "failed", Target(deployment="Preview - docs"), True),
        ("deployment_status", "Preview – storybook", "ready", Target(deployment="Preview - docs"), False),
        ("deployment_status", "Production", "ready", Target(deployment="Preview"), False),
        ("deployment_status", "Staging", "ready", Target(url="https://staging.acme.com"), True),
        ("deployment_status", "Staging", "failed", Target(url="https://staging.acme.com"), False),
        ("status", "deploy", "ready", Target(url=VERCEL), True),
        ("status", "unit tests", "ready", Target(url="https://staging.acme.com"), False),
    ],
)
def test_only_the_url_maps_own_deployments_start_a_run(event, name, state, target, ours):
    assert concerns_us(Announcement(name, state, VERCEL, None), event, {HOST: target}) is ours
