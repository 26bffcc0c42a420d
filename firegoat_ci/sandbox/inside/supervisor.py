"""Process 1: sets the sandbox up, then does as the frames on its stdin say until that closes."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import marshal
import os
import resource
import select
import time

from . import frames, jobs, privileges, processes, relay, watchdog
from .channels import Connection, Loop, Pipes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Supervisor:
    def __init__(self) -> None:
        self._loop = Loop()
        self._decoder = frames.Decoder(max_payload=64 << 20)
        self._streams: dict[int, int] = {}  # by pid
        self._relay: relay.Relay | None = None
        self._watchdog: watchdog.Watchdog | None = None
        self._child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        # Process 1 gets only the signals that it handles.
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)

    def serve(self) -> None:
        self._loop.watch(0, select.EPOLLIN, self._read_frames)
        self._loop.watch(self._child_ended, select.EPOLLIN, self._reap)
        next_check = time.monotonic() + watchdog.INTERVAL_S
        while True:
            if self._relay:
                self._relay.admit()
            self._loop.turn(watchdog.INTERVAL_S)
            if time.monotonic() >= next_check:
                self._check_limits()
                next_check = time.monotonic() + watchdog.INTERVAL_S

    def _check_limits(self) -> None:
        if self._watchdog and (breach := self._watchdog.check()):
            self._loop.send(frames.BREACH, 0, breach.encode())

    def _read_frames(self) -> None:
        data = os.read(0, 1 << 20)
        if not data:
            # Whoever started us has gone, even by `kill -9`, and the sandbox goes with us.
            os._exit(0)
        for kind, stream, payload in self._decoder.feed(data):
            channel = self._loop.channels.get(stream)
            if kind == frames.DNS and self._relay:
                self._relay.answer(stream, payload)
            elif kind == frames.START:
                self._start(marshal.loads(payload))
            elif kind == frames.OPEN:
                self._open(stream, *marshal.loads(payload))
            elif kind == frames.KILL:
                for pid in [pid for pid, owner in self._streams.items() if owner == stream]:
                    processes.kill_tree(pid, *marshal.loads(payload))
            elif channel is None:
                continue
            elif kind == frames.DATA:
                channel.receive(payload)
            elif kind == frames.CREDIT:
                channel.grant(*frames.NUMBER.unpack(payload))
            elif kind == frames.EOF:
                channel.end()
            elif kind == frames.RESET:
                channel.reset()

    def _start(self, settings: dict[str, Any]) -> None:
        try:
            self._relay = relay.Relay(self._loop)
            _write_files(settings["files"], settings["optional_files"])
            os.makedirs(settings["workdir"], exist_ok=True)
            _set_limits(settings["rlimits"])
            privileges.lock_down()
        except (OSError, ValueError) as error:
            self._loop.send(frames.START, 0, str(error).encode())
            return
        self._env = {**settings["default_env"], **os.environ, **settings["env"]}
        self._watchdog = watchdog.Watchdog(*settings["limits"])
        self._loop.send(frames.START, 0)

    def _open(self, stream: int, kind: str, arguments: Any, merge_stderr: bool) -> None:
        """A process's stderr is the stream after its own."""

        def body() -> None:
            if kind == "exec":
                argv, env, cwd = arguments
                processes.execute(argv, {**self._env, **env}, cwd)
            else:
                getattr(jobs, kind)(*arguments)

        try:
            if kind == "connect":
                Connection(self._loop, stream, relay.dial(*arguments))
                self._loop.send(frames.EXIT, stream, frames.NUMBER.pack(0))
                return
            pid, stdin, stdout, stderr = processes.start(body, merge_stderr)
        except OSError as error:
            self._loop.send(frames.EXIT, stream, frames.NUMBER.pack(error.errno or 1))
            self._loop.send(frames.EOF, stream)
            self._loop.send(frames.EOF, stream + 2)
            return
        self._streams[pid] = stream
        Pipes(self._loop, stream, stdout, stdin)
        Pipes(self._loop, stream + 2, stderr, None)

    def _reap(self) -> None:
        os.read(self._child_ended, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if (stream := self._streams.pop(pid, None)) is None:
                continue
            code = os.waitstatus_to_exitcode(status)
            self._loop.send(frames.EXIT, stream, frames.NUMBER.pack(code if code >= 0 else 128 - code))
            for channel in map(self._loop.channels.get, (stream, stream + 2)):
                if isinstance(channel, Pipes):
                    channel.process_ended()


def _set_limits(limits: dict[str, int]) -> None:
    """None can be raised past the host's own."""
    for name, wanted in limits.items():
        ceiling = resource.getrlimit(getattr(resource, name))[1]
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(getattr(resource, name), (limit, limit))


def _write_files(files: dict[str, bytes], optional: dict[str, bytes | str]) -> None:
    """An optional file is written only where its folder exists and allows it. Text names one to copy."""
    for path, content in files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.islink(path):
            os.unlink(path)
        with open(path, "wb") as file:
            file.write(content)
    for path, source in optional.items():
        try:
            with open(path, "wb") as file:
                file.write(files[source] if isinstance(source, str) else source)
        except OSError:
            continue


def main() -> None:
    Supervisor().serve()
