"""What a process of the server holds, and who is asking. Every service function takes a `Caller` first."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from firegoat_ci.definitions.load import Definitions, load
from firegoat_ci.errors import DefinitionError
from firegoat_ci.server.accounts import FIRST_ORG
from firegoat_ci.server.database import Database
from firegoat_ci.server.settings import Settings
from firegoat_ci.server.vault import Vault
from firegoat_ci.store.history import History
from firegoat_ci.store.results import RunFolder


class WatchedFile:
    """firegoat-ci.yml, read again when it changes. While it is broken, the last good one is listed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._definitions: Definitions | None = None
        self._seen: list[int] = []

    def _times(self) -> list[int]:
        files = self._definitions.files if self._definitions else ()
        # The folders too, for a new file that `include` matches.
        return [path.stat().st_mtime_ns for file in files for path in (file, file.parent) if path.exists()]

    def read(self) -> Definitions:
        with self._lock:
            if not self._definitions or self._times() != self._seen:
                try:
                    self._definitions = load(self._path)
                except DefinitionError as error:
                    if not self._definitions:
                        raise
                    logging.getLogger(__name__).warning("%s", error)
                self._seen = self._times()
            return self._definitions


class State:
    def __init__(self, settings: Settings, environ: Mapping[str, str], answers_polls: bool = False) -> None:
        self.settings = settings
        self.answers_polls = answers_polls
        self.environ = environ
        self.db = Database(settings.data)
        self.vault = Vault(self.db, settings.data, environ)
        self.file = WatchedFile(settings.config) if settings.config else None


@dataclass(frozen=True)
class Caller:
    state: State
    org: int
    name: str = "the server"
    base_url: str = ""

    @property
    def db(self) -> Database:
        return self.state.db

    @property
    def file(self) -> Definitions | None:
        return self.state.file.read() if self.state.file and self.org == FIRST_ORG else None

    @property
    def history(self) -> History:
        return History(self._home / "history")

    def folder(self, eval_id: str) -> RunFolder:
        return RunFolder(self._home / "results" / eval_id)

    @property
    def _home(self) -> Path:
        return self.state.settings.data / "orgs" / str(self.org)
