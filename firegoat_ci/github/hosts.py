"""How preview hosts announce a deployment on GitHub, and whose word counts."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from firegoat_ci.github.shapes import Account, CheckRun, CommitStatus, DeploymentStatus

State = Literal["pending", "ready", "failed", "gone", "unread"]

# Each host's own app, and the domains of its previews.
APPS = {
    "vercel[bot]": ("vercel.app",),
    "netlify[bot]": ("netlify.app",),
    "cloudflare-workers-and-pages[bot]": ("pages.dev", "workers.dev"),
    "cloudflare-pages[bot]": ("pages.dev",),
    "mintlify[bot]": ("mintlify.site", "mintlify.app"),
    "render[bot]": ("onrender.com",),
    "read-the-docs-community[bot]": ("readthedocs.build",),
    "read-the-docs-business[bot]": ("readthedocs.build",),
}
# A skipped or cancelled build can be a `success` that links to one of these.
DASHBOARDS = (
    "vercel.com",
    "app.netlify.com",
    "dash.cloudflare.com",
    "mintlify.com",
    "dashboard.render.com",
    "readthedocs.org",
    "readthedocs.com",
    "github.com",
)
_STATES: dict[str, State] = {"success": "ready", "failure": "failed", "error": "failed", "inactive": "gone"}
# The branch's URL moves with each push; this one belongs to the commit.
_URL_IN_SUMMARY = re.compile(r"(?<!branch )preview url.{0,200}?(https?://[^\s\"'<>)\]|]+)", re.I | re.S)


def host_of(url: str | None) -> str:
    """Empty unless it is an http(s) URL."""
    try:
        parts = urlsplit(url or "")
    except ValueError:
        return ""
    return parts.hostname or "" if parts.scheme in ("http", "https") else ""


def within(host: str, *domains: str) -> bool:
    return any(host == domain or host.endswith(f".{domain}") for domain in domains)


def spelling(name: str) -> str:
    """Vercel writes an en dash, which people type as a hyphen."""
    return " ".join(re.sub("[–—]", "-", name).casefold().split())


@dataclass(frozen=True)
class Announcement:
    """What one deployment, commit status or check run says about a preview."""

    name: str
    state: State
    url: str | None
    poster: Account | None

    @classmethod
    def of_deployment(cls, environment: str, status: DeploymentStatus | None) -> "Announcement":
        if status is None:
            return cls(environment, "pending", None, None)
        # `target_url` is often the build's log, so it counts only on a preview host's domain.
        fallback = any(within(host_of(status.target_url), *domains) for domains in APPS.values())
        url = status.environment_url or (status.target_url if fallback else None)
        return cls(environment, _STATES.get(status.state, "pending"), url, status.creator)

    @classmethod
    def of_status(cls, status: CommitStatus) -> "Announcement":
        return cls(status.context, _STATES.get(status.state, "pending"), status.target_url, status.creator)

    @classmethod
    def of_check(cls, check: CheckRun) -> "Announcement":
        found = _URL_IN_SUMMARY.search(check.output.summary or "")
        state: State = _STATES.get(check.conclusion, "gone") if check.conclusion else "pending"
        poster = Account(login=f"{check.app.slug}[bot]", type="Bot") if check.app else None
        return cls(check.name, state, found[1] if found else None, poster)

    @property
    def login(self) -> str:
        return self.poster.login if self.poster else "an unknown account"

    @property
    def site(self) -> str | None:
        """The preview's URL, once it is up."""
        host = host_of(self.url)
        return self.url if self.state == "ready" and host and not within(host, *DASHBOARDS) else None

    def from_own_app(self, production: str) -> bool:
        """A host's app vouches for its own domains, and for a custom one beside the production name."""
        custom = production.partition(".")[2] if production.count(".") > 1 else production
        return self.login in APPS and within(host_of(self.url), custom, *APPS[self.login])

    def __str__(self) -> str:
        if self.state == "unread":
            return f"'{self.name}'"
        return f"'{self.name}' by {self.login}: {self.state}{f', {self.url}' if self.url else ''}"
