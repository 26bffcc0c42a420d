"""The history as a person at a clone sees it: the local folder, together with what CI keeps on the branch."""

import getpass
from collections.abc import Callable
from pathlib import Path

from firegoat_ci.store.baseline_standing import ask_git
from firegoat_ci.store.history import REMOTE, REMOTE_FILES, History
from firegoat_ci.store.history_branch import BRANCH, HistoryBranch, HistoryError
from firegoat_ci.store.history_records import CardEdit

TIMEOUT_S = 60


def author() -> str:
    return ask_git("config", "user.name") or getpass.getuser()


class CloneHistory(History):
    def __init__(self, folder: Path, warn: Callable[[str], None], *, with_branch: bool = True) -> None:
        """Refreshes the copy of origin's branch. If that fails, it says so and reads the last copy."""
        super().__init__(folder)
        self._url = ask_git("remote", "get-url", "origin") if with_branch else ""
        if self._url:
            try:
                with self._branch() as branch:
                    branch.fetch()
            except (HistoryError, OSError) as error:
                warn(f"{error} Reading what is on this machine.")

    @property
    def shared(self) -> bool:
        """CI keeps a history, so edits go there, for everyone."""
        return bool(self._url) and (self.folder / REMOTE / REMOTE_FILES / "runs").is_dir()

    def add_edit(self, edit: CardEdit) -> None:
        if not self.shared:
            super().add_edit(edit)
            return
        with self._branch() as branch:
            try:
                branch.update(lambda history: history.add_edit(edit), f"Edit the insight {edit.card}")
            except HistoryError as error:
                raise HistoryError(f"The edit did not reach {BRANCH}, so nothing changed. {error}") from error

    def _branch(self) -> HistoryBranch:
        return HistoryBranch(self._url, folder=self.folder / REMOTE, timeout_s=TIMEOUT_S)
