"""Turning each `deployment:` of the url-map into the URL of that exact commit's preview."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from firegoat_ci.definitions.plan import Target
from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.github.api import Api, ApiError
from firegoat_ci.github.events import Subject
from firegoat_ci.github.hosts import APPS, Announcement, host_of, spelling
from firegoat_ci.github.shapes import CheckRun, CommitStatus, Deployment, DeploymentStatus

# Posts as the repository's own workflows, which a fork's read-only token cannot do.
WORKFLOWS = "github-actions[bot]"
FIRST_POLL_S, SLOWEST_POLL_S = 5, 30


def concerns_us(trigger: Announcement, event: str, url_map: Mapping[str, Target]) -> bool:
    """Whether the deployment or status that started the workflow is one that the url-map uses."""
    wanted = {spelling(target.deployment) for target in url_map.values() if target.deployment}
    name = spelling(trigger.name)
    # A near name goes on too, to be told that it is ambiguous.
    if name in wanted or name.partition(" - ")[0] in wanted:
        return True
    if trigger.state != "ready":
        return False
    if trigger.site and host_of(trigger.site) in {host_of(target.url) for target in url_map.values()}:
        return True
    return not wanted and event != "status"


class Previews:
    def __init__(self, api: Api, subject: Subject, say: Callable[[str], None]) -> None:
        self._api = api
        self._subject = subject
        self._say = say
        self._unreadable: dict[str, ApiError] = {}

    def resolve(
        self, url_map: Mapping[str, Target], needed: Sequence[str], timeout_s: float
    ) -> dict[str, Target]:
        """Waits for the deployments of the `needed` hosts. The other targets stay as they are."""
        resolved = dict(url_map)
        names = {host: str(url_map[host].deployment) for host in needed}
        found = self._wait(set(names.values()), timeout_s) if names else {}
        for host, name in names.items():
            self._vouch(host, url_map[host], found[name])
            resolved[host] = replace(url_map[host], url=found[name].site, deployment=None, paths=())
            self._say(f"{host} leads to {found[name].site}.")
        # A workflow may pass the event's URL in itself.
        if trigger := self._subject.trigger:
            for host, target in url_map.items():
                if target.url and host_of(target.url) == host_of(trigger.url):
                    self._vouch(host, target, trigger)
        return resolved

    def _wait(self, names: set[str], timeout_s: float) -> dict[str, Announcement]:
        waited, delay = 0.0, float(FIRST_POLL_S)
        while True:
            seen = self._look({spelling(name) for name in names})
            found = {name: chosen for name in sorted(names) if (chosen := _choose(name, seen))}
            missing = ", ".join(f"'{name}'" for name in sorted(names - found.keys()))
            if not missing:
                return found
            unreadable = "".join(f"\n{error}" for error in self._unreadable.values())
            if waited >= timeout_s:
                raise FiregoatError(
                    f"No preview named {missing} was ready for {self._subject.commit[:7]} after "
                    f"{timeout_s / 60:g} minutes. Check the name in `deployment`, or raise "
                    f"`wait-timeout-minutes`. The commit has:{_listing(seen) or ' nothing.'}{unreadable}"
                )
            if not waited:
                self._say(f"Waiting for {missing} on {self._subject.commit[:7]}.{unreadable}")
            step = min(delay, timeout_s - waited)
            self._api.pause(step)
            waited, delay = waited + step, min(delay * 1.5, SLOWEST_POLL_S)

    def _look(self, wanted: set[str]) -> list[Announcement]:
        """No one channel covers every host. Each is newest first."""
        channels = {
            "deployments": self._deployments(wanted),
            "statuses": self._statuses(),
            "checks": self._checks(),
        }
        seen: list[Announcement] = []
        for channel, announcements in channels.items():
            if channel not in self._unreadable:
                try:
                    seen += announcements
                except ApiError as error:
                    if not error.forbidden:
                        raise
                    self._unreadable[channel] = error
        trigger = self._subject.trigger
        if trigger and all(spelling(other.name) != spelling(trigger.name) for other in seen):
            seen.append(trigger)
        return seen

    def _deployments(self, wanted: set[str]) -> Iterator[Announcement]:
        for deployment in self._api.each(Deployment, "deployments", sha=self._subject.commit):
            if spelling(deployment.environment) in wanted:
                statuses = self._api.each(DeploymentStatus, f"deployments/{deployment.id}/statuses")
                yield Announcement.of_deployment(deployment.environment, _standing(statuses))
            else:
                yield Announcement(deployment.environment, "unread", None, None)

    def _statuses(self) -> Iterator[Announcement]:
        latest: dict[str, CommitStatus] = {}
        for status in self._api.each(CommitStatus, f"commits/{self._subject.commit}/statuses"):
            latest.setdefault(status.context.casefold(), status)
        yield from map(Announcement.of_status, latest.values())

    def _checks(self) -> Iterator[Announcement]:
        checks = self._api.each(CheckRun, f"commits/{self._subject.commit}/check-runs", under="check_runs")
        yield from map(Announcement.of_check, checks)

    def _vouch(self, host: str, target: Target, preview: Announcement) -> None:
        if not target.headers or preview.from_own_app(host) or preview.login == WORKFLOWS:
            return
        if not self._api.has_write_access(preview.poster):
            raise FiregoatError(
                f"The headers of {host} were not sent to {preview.url}: {preview.login} posted that URL, "
                "and is neither its host's own app nor someone with write access."
            )


def _standing(statuses: Iterator[DeploymentStatus]) -> DeploymentStatus | None:
    """A later deployment can mark this one inactive. Only Vercel's URLs go on serving their own commit."""
    latest = next(statuses, None)
    if latest and latest.state == "inactive":
        before = next((status for status in statuses if status.state != "inactive"), latest)
        if before.state == "success" and before.creator and before.creator.login == "vercel[bot]":
            return before
    return latest


def _choose(name: str, seen: Sequence[Announcement]) -> Announcement | None:
    """Null while it is worth waiting. A near name is never taken: it may be another site's."""
    named: list[Announcement] = []
    for one in seen:
        # A host's app deploys one site under a name, so its newest deployment replaces the others.
        redeployed = one.login in APPS and any(other.login == one.login for other in named)
        if spelling(one.name) == spelling(name) and not redeployed:
            named.append(one)
    ready = {one.site: one for one in named if one.site}
    if len(ready) == 1:
        return ready.popitem()[1]
    near = {one.name: one for one in seen if spelling(one.name).startswith(f"{spelling(name)} - ")}
    if rivals := ready or (near if not named and len(near) > 1 else {}):
        raise UsageError(
            f"`deployment: {name}` could mean several previews. Name one exactly, and give each site an "
            f"environment of its own:{_listing(list(rivals.values()))}"
        )
    if all(one.state != "pending" for one in named) and any(
        one.state == "failed" or one.login in APPS for one in named
    ):
        raise FiregoatError(
            f"The deployment '{name}' failed, was skipped or links to no site. Deploy it again, or give it "
            f"`paths` if it is not built for every change:{_listing(named)}"
        )
    return None


def _listing(announcements: Sequence[Announcement]) -> str:
    return "".join(f"\n- {one}" for one in announcements[:30])
