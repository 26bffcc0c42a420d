"""Starting the sandbox's processes, listing them and killing them."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import time

from . import privileges

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_TICKS = os.sysconf("SC_CLK_TCK")


def start(body: Callable[[], object], merge_stderr: bool) -> tuple[int, int, int, int]:
    """Forks to run `body`. Returns the pid and our ends of its stdin, stdout and stderr."""
    (stdin, feed), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
    try:
        pid = os.fork()
        if pid == 0:
            _run_child(body, stdin, stdout, stdout if merge_stderr else stderr)
    except OSError:
        for descriptor in (feed, output, errors):
            os.close(descriptor)
        raise
    finally:
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
    return pid, feed, output, errors


def _run_child(body: Callable[[], object], *stdio: int) -> None:
    code = 1
    try:
        _signal.set_wakeup_fd(-1)
        for number in (_signal.SIGCHLD, _signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        for target, descriptor in enumerate(stdio):
            os.dup2(descriptor, target)
        os.closerange(3, 4096)
        os.setsid()
        body()
        code = 0
    except BaseException as error:
        os.write(2, str(error).encode(errors="replace"))
        code = getattr(error, "errno", None) or 1
    finally:
        os._exit(code)


def execute(argv: list[str], env: dict[str, str], cwd: str) -> None:
    privileges.become_command()
    try:
        # The agent may have removed its own workspace.
        os.makedirs(cwd, exist_ok=True)
        os.chdir(cwd)
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        raise OSError(127, f"cannot start {argv[0]}: {error.strerror}\n") from None


def others() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def read_proc(pid: int, name: str) -> bytes:
    """Empty once the process is gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""


def signal(pid: int, number: int = _signal.SIGKILL) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, number)
    except OSError:
        pass


def kill_tree(root: int, last_old_pid: int, age_s: float) -> None:
    """Kills `root` and its descendants, but for those that were there `age_s` ago."""
    # Start times are coarse and pids wrap round, so it takes both to tell that a process is older.
    newest_old_start = (time.clock_gettime(time.CLOCK_BOOTTIME) - age_s + 1) * _TICKS
    # Stopped but alive, the root adopts whatever its dying descendants leave behind.
    signal(root, _signal.SIGSTOP)
    killed: set[int] = set()
    for _ in range(50):
        children: dict[int, list[int]] = {}
        for pid in others():
            fields = read_proc(pid, "stat").rpartition(b")")[2].split()
            if fields and not (pid <= last_old_pid and int(fields[19]) <= newest_old_start):
                children.setdefault(int(fields[1]), []).append(pid)
        tree = [root]
        for pid in tree:
            tree += children.pop(pid, [])
        found = set(tree[1:]) - killed
        if not found:
            break
        for pid in found:
            signal(pid)
        killed |= found
    signal(root)
