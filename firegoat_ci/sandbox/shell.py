"""One long-lived shell. A command costs a line down its pipe, and no new process."""

import asyncio
import re
import secrets
import shlex
import time
from collections.abc import Callable

from firegoat_ci.sandbox.output import Output
from firegoat_ci.sandbox.protocol import Completed
from firegoat_ci.sandbox.tunnel import Opened

_MARK_LENGTH = 100
_STATUS = re.compile(rb" (\d{1,3}) (\d{0,9})\n")


class PipeShell:
    def __init__(self, start: Callable[[], Opened], redact: Callable[[str], str]) -> None:
        self._start = start
        self._redact = redact
        self._process: Opened | None = None
        self._last_pid = 0
        self._unread = b""

    async def run(self, command: str, timeout_s: float) -> Completed:
        if self._process is None:
            self._process, self._last_pid, self._unread = self._start(), 0, b""
        process, output, began = self._process, Output(self._redact), time.monotonic()
        try:
            async with asyncio.timeout(timeout_s):
                code = await self._exchange(process, command, output)
                if code is None:
                    # The command ended the shell, with `exit` or `exec`.
                    code = await process.wait()
                    self.close()
                    return Completed(code, output.text(), ended_shell=True)
        except TimeoutError:
            self._abandon(began)
            await process.gone()
            output.add(self._unread)
            return Completed(137, output.text(), timed_out=True)
        except asyncio.CancelledError:
            self._abandon(began)
            raise
        return Completed(code, output.text())

    async def restart(self) -> None:
        self._abandon(time.monotonic())

    def close(self) -> None:
        if self._process:
            self._process.release()
            self._process = None

    def _abandon(self, command_began: float) -> None:
        """Servers that earlier commands left in the background are spared."""
        if self._process:
            self._process.kill_soon(self._last_pid, time.monotonic() - command_began)
        self.close()

    async def _exchange(self, process: Opened, command: str, output: Output) -> int | None:
        nonce = secrets.token_hex(12)
        # `eval` contains a syntax error, after which bash needs a blank line to know `{` again.
        # Descriptor 9 carries the mark even if the command redirects stdout for good, and the braces keep
        # `set -x` from echoing it. Models write `set -e` for one command, not for all that follow.
        # /proc/loadavg ends with the newest pid, which tells this command's processes from the next one's.
        quoted = shlex.quote(command.replace("\0", ""))
        line = (
            f"command eval {quoted} </dev/null 9>&-\n\n"
            "{ __status=$?; set +euvx; read -r __load </proc/loadavg;"
            f' command printf \'%s %s %s\\n\' {nonce} "$__status" "${{__load##* }}" >&9; }} 2>/dev/null\n'
        )
        await process.write(line.encode(errors="replace"))
        while data := await process.stdout.read(1 << 20):
            self._unread += data
            at = self._unread.rfind(nonce.encode())
            if at >= 0 and (found := _STATUS.match(self._unread, at + len(nonce))):
                output.add(self._unread[:at])
                self._unread, self._last_pid = self._unread[found.end() :], int(found[2] or 0)
                return int(found[1])
            output.add(self._unread[:-_MARK_LENGTH])
            self._unread = self._unread[-_MARK_LENGTH:]
        output.add(self._unread)
        return None
