"""Drives a vendor's binary in the sandbox.

One process serves the whole rollout, and is left running at the end: both binaries stop the servers that
their agent started when they exit, and the checks may need those.
"""

import asyncio
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from firegoat_ci.agents.protocol import Assignment, ModelAccess, Stop
from firegoat_ci.agents.vendor_events import Events
from firegoat_ci.agents.vendor_setup import Place, assignments, settle
from firegoat_ci.errors import Fault
from firegoat_ci.models.proxy import MAX_TURNS_HEADER
from firegoat_ci.sandbox.output import Output
from firegoat_ci.sandbox.protocol import Process, SandboxDied
from firegoat_ci.text import clip, one_line

E = TypeVar("E", bound=Events)

# The proxy holds a reply until it is whole and waits out a busy API. The rollout's timeout bounds that.
PATIENCE_MS = 24 * 3600 * 1000
# A server may install itself first, as with `npx`.
MCP_START_S = 60
_HALT_S = 2
_CANNOT_RUN = (
    "The image cannot run its binary. Use an image for this computer's architecture, and one with glibc, "
    "such as Debian or Ubuntu, not musl, such as Alpine."
)


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]  # the harness's own settings
    hidden: Sequence[str]  # the product's variables that it must not see


class VendorAgent(ABC, Generic[E]):
    can_resume = True

    def __init__(self, assignment: Assignment, events: E) -> None:
        assert assignment.access is not None
        self._assignment = assignment
        self._access: ModelAccess = assignment.access
        self._headers = {} if assignment.max_turns is None else {MAX_TURNS_HEADER: str(assignment.max_turns)}
        self._events = events
        self._process: Process | None = None
        self._stderr = Output(assignment.redactor.text)
        self._draining: asyncio.Task[None] | None = None
        self._exited = False

    @abstractmethod
    async def _configure(self, place: Place, shared: str) -> Launch:
        """Writes its settings. `shared` is the folder that holds its binary."""

    async def tell(self, message: str) -> Stop:
        process = self._process = self._process or await self._start()
        self._events.tell(message)
        try:
            await self._work(process)
            stop = self._events.stop if self._events.at_rest else None
            return self._judged(stop or await self._exit(process))
        except BaseException:
            with suppress(SandboxDied):
                await self._halt(process)
            raise

    async def close(self) -> None:
        if self._draining:
            self._draining.cancel()
            await asyncio.gather(self._draining, return_exceptions=True)
        if self._process:
            # It relays what its servers print, and they would stall with it.
            self._process.ignore_output()

    async def _start(self) -> Process:
        assignment = self._assignment
        try:
            place = await settle(assignment)
            launch = await self._configure(place, assignment.shared[0].inside)
            script = f"{assignments(launch.env, launch.hidden)}exec {shlex.join(launch.argv)}\n"
            argv = ["/bin/sh", await place.write("start.sh", script)]
        except OSError as error:
            reason = f"Could not write the settings of {assignment.spec.harness} in the sandbox: {error}"
            raise Fault("setup", reason, passing=False) from error
        process = await assignment.sandbox.spawn(argv, env=assignment.env)
        self._draining = asyncio.create_task(self._stderr.drain(process.stderr))
        return process

    async def _work(self, process: Process) -> None:
        await self._until_rest(process)

    async def _until_rest(self, process: Process) -> None:
        while not (self._events.at_rest or self._exited):
            await self._exchange(process)

    async def _exchange(self, process: Process, timeout_s: float | None = None) -> None:
        """Sends what is due, and takes in the next piece of output."""
        events = self._events
        if events.outbox:
            sending, events.outbox = bytes(events.outbox), bytearray()
            with suppress(OSError):
                await process.write(sending)
        with suppress(TimeoutError):
            chunk = await asyncio.wait_for(process.stdout.read(1 << 18), timeout_s)
            self._exited = not chunk
            events.feed(chunk or b"\n")
        # A flood of output must not keep the timeout, or other rollouts, from their turn.
        await asyncio.sleep(0)

    async def _halt(self, process: Process) -> None:
        """Between calls it is asked to stop, which spares its servers. In a call, only killing is sure."""
        events, spared = self._events, False
        try:
            if events.has_acted and not events.in_call:
                events.interrupt()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._until_rest(process), _HALT_S)
                spared = events.at_rest and not events.in_call
        finally:
            if not spared:
                await process.kill()

    async def _exit(self, process: Process) -> Stop:
        code = await process.wait()
        if self._draining:
            await self._draining
        said = clip(self._stderr.text().strip(), 2000)
        self._events.failure = f"It exited with code {code}. {said}"
        if code in (126, 127) and not self._events.has_acted:
            self._events.failure = f"{_CANNOT_RUN} {said}"
        self._events.note(f"The harness exited with code {code}. {said}")
        return Stop("finished")

    def _judged(self, stop: Stop) -> Stop:
        """Until a model has answered the agent has done nothing, so no error can be its doing."""
        events = self._events
        if stop.ending == "finished" and events.failure and not events.has_acted:
            reason = (
                f"{self._assignment.spec.harness} stopped before the agent's first turn. {events.failure}"
            )
            raise Fault("setup", one_line(reason, 1000), passing=False)
        return stop
