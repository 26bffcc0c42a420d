"""What a pull request changes, and above all whether it changes the test that it is about to take."""

import base64
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from firegoat_ci.definitions.lane_gates import demands_of
from firegoat_ci.definitions.load import Definitions, load_text
from firegoat_ci.definitions.model import Variant
from firegoat_ci.definitions.plan import Dockerfile, RunCheck
from firegoat_ci.definitions.planning import Choices
from firegoat_ci.definitions.yaml_file import read_bytes
from firegoat_ci.errors import FiregoatError
from firegoat_ci.github import workspace
from firegoat_ci.github.api import Api, ApiError
from firegoat_ci.github.events import Subject
from firegoat_ci.github.job import Job
from firegoat_ci.github.shapes import Blob, ChangedFile, Tree

MOST_LISTED = 3000  # GitHub stops there, without saying so
MOST_FETCHED = 5  # earlier versions of files, a request each
_SETTINGS = ("release", "url_map", "packages", "network", "judge")


class Changes:
    def __init__(self, api: Api, job: Job, subject: Subject, config: Path) -> None:
        self._api, self._job, self._subject, self._config = api, job, subject, Path(os.path.abspath(config))
        self._root = workspace.checkout_of(job, config)
        listed = _list_files(api, subject)
        names = [name for file in listed or () for name in (file.filename, file.previous_filename) if name]
        # Null where they are not all known, so that nothing is skipped.
        self.files = names if listed is not None and len(listed) < MOST_LISTED else None
        self._paths = {self._root / name for name in names}

    def notes(self, now: Definitions) -> list[str]:
        """Raises `UsageError` if the checkout lacks changes that the sandboxes are made from."""
        touched = sorted(self._paths.intersection(now.files))
        if not workspace.holds(self._job, self._config, self._subject.commit):
            if lanes := self._lanes_made_from(now, unknown_counts=True):
                raise workspace.wrong_checkout(
                    self._job, self._subject.commit, f"the files of {_some(lanes)}"
                )
            unused = f" Its changes to {self._listing(touched)} were not used." if touched else ""
            return [
                f"The definitions came from the job's checkout, which is not of the commit tested.{unused}"
            ]
        if self._subject.pull and self.files is None:
            return ["This pull request's files could not all be listed, so it may change gates or prompts."]
        found: dict[str, list[str]] = {}
        lost = [path for path in self._paths if path.suffix in (".yml", ".yaml") and not path.exists()]
        try:
            differences = [*self._differences(self._before(lost), now)] if touched or lost else []
        except FiregoatError:
            differences = [("changes", self._listing(touched))] if touched else []
        material = "changes the scaffold, world, image or test files of"
        differences += [(material, lane) for lane in self._lanes_made_from(now)]
        for what, item in differences:
            found.setdefault(what, []).append(item)
        return [f"This pull request {what} {_some(items)}." for what, items in found.items()]

    def _before(self, lost: list[Path]) -> Definitions:
        """The base's definitions. A checkout is shallow, so the changed files come from the API."""
        assert self._subject.pull
        tree = self._api.get(Tree, f"git/trees/{self._subject.pull.base.sha}", recursive=1)
        blobs = {self._root / entry.path: entry.sha for entry in tree.tree}
        fetched: list[Path] = []

        def read(path: Path) -> bytes | None:
            if path not in self._paths:
                return read_bytes(path)
            if tree.truncated or len(fetched) == MOST_FETCHED:
                raise FiregoatError("Too many requests to compare the definitions.")
            if path not in blobs:
                return None
            fetched.append(path)
            return base64.b64decode(self._api.get(Blob, f"git/blobs/{blobs[path]}").content)

        text = (read(self._config) or b"").decode(errors="replace")
        return load_text(text, self._config, read, lost)

    def _differences(self, before: Definitions, now: Definitions) -> Iterator[tuple[str, str]]:
        old, new = ({variant.id: variant for variant in each.variants} for each in (before, now))
        for lane in sorted(old.keys() & new.keys()):
            gates = _gate(before, old[lane]), _gate(now, new[lane])
            if gates[0] != gates[1]:
                yield f"changes the gate from {gates[0]} to {gates[1]} for", f"`{lane}`"
            if replace(old[lane], gate=new[lane].gate, rollouts=new[lane].rollouts) != new[lane]:
                yield "changes the prompt", f"`{lane}`"
        yield from (("removes the prompt", f"`{lane}`") for lane in sorted(old.keys() - new.keys()))
        yield from (("adds the prompt", f"`{lane}`") for lane in sorted(new.keys() - old.keys()))
        for key in _SETTINGS:
            if getattr(before.keys, key) != getattr(now.keys, key):
                yield "changes the setting", f"`{key.replace('_', '-')}`"

    def _lanes_made_from(self, now: Definitions, *, unknown_counts: bool = False) -> list[str]:
        """Those whose sandboxes take a changed file or, with `unknown_counts`, one that may have changed."""
        around = {folder for path in self._paths for folder in (path, *path.parents)}

        def changed(path: Path) -> bool:
            return (
                path.is_relative_to(self._root) if unknown_counts and self.files is None else path in around
            )

        return sorted(f"`{variant.id}`" for variant in now.variants if any(map(changed, _material(variant))))

    def _listing(self, paths: list[Path]) -> str:
        return _some([f"`{path.relative_to(self._root)}`" for path in paths])


def _list_files(api: Api, subject: Subject) -> list[ChangedFile] | None:
    try:
        return list(api.each(ChangedFile, f"pulls/{subject.pull.number}/files")) if subject.pull else None
    except ApiError:  # GitHub also gives up on a diff that is too large
        return None


def _material(variant: Variant) -> list[Path]:
    checks = [check for check in (variant.end_goal, *variant.checks.values()) if isinstance(check, RunCheck)]
    image = variant.image.path if isinstance(variant.image, Dockerfile) else None
    files = [each.files for each in checks] + [each.files for each in variant.agents]
    return [path for path in (variant.scaffold, variant.world, image, *files) if isinstance(path, Path)]


def _gate(definitions: Definitions, variant: Variant) -> str:
    demands = demands_of(definitions, variant, Choices())
    least = f", {demands.min_rollouts} graded" if demands.min_rollouts != demands.slots else ""
    rule = f", {demands.rule}" if demands.rule != "observed" else ""
    return f"{float(demands.rate) * 100:g}% of {demands.slots}{least}{rule}" if demands.blocking else "none"


def _some(items: list[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")
