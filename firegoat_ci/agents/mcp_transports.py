"""The ways to an MCP server. Each is a process in the sandbox, so the gateway sees all of the traffic."""

import asyncio
import email
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from email.message import Message
from typing import Protocol
from urllib.parse import quote, urljoin

import orjson

from firegoat_ci.errors import Fault
from firegoat_ci.models.stream import Json
from firegoat_ci.sandbox.output import Output
from firegoat_ci.sandbox.protocol import Process, Sandbox, SandboxDied

LARGEST_MESSAGE = 4 << 20
_MOST_HEADER_LINES = 200


class McpError(Exception):
    """The server's failure, in words for the trace and the model. They are not yet redacted or cut."""


class Transport(Protocol):
    version: str | None  # of the protocol, once it is agreed

    async def open(self) -> None: ...

    def exchange(self, request: Json) -> AbstractAsyncContextManager[AsyncIterator[Json]]:
        """Sends a request, and gives the messages that follow it."""

    async def notify(self, message: Json) -> None:
        """Sends what needs no reply."""

    def last_words(self) -> str: ...

    async def close(self) -> None: ...


def transport_for(sandbox: Sandbox, server: Json) -> Transport:
    if "url" not in server:
        return _Stdio(sandbox, [server["command"], *server["args"]])
    return (_Sse if server["type"] == "sse" else _Http)(sandbox, server["url"], server["headers"])


class _Pipe:
    """A process's output by lines, with its stderr kept for when it ends."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._unread = bytearray()
        self._stderr = Output(str)
        self._draining = asyncio.create_task(self._drain())

    async def line(self) -> bytes:
        """With its line break. Empty at the end."""
        searched = 0
        while not (end := self._unread.find(b"\n", searched) + 1):
            if len(self._unread) > LARGEST_MESSAGE:
                self._unread.clear()
                raise _too_large()
            searched = len(self._unread)
            # A flood of lines must not keep other rollouts, or this one's time-out, waiting.
            await asyncio.sleep(0)
            if not (data := await self.process.stdout.read(1 << 14)):
                end = searched
                break
            self._unread += data
        line = bytes(self._unread[:end])
        del self._unread[:end]
        return line

    async def exit_code(self) -> int:
        code = await self.process.wait()
        await asyncio.wait([self._draining])
        return code

    def last_words(self) -> str:
        return f"\n{said}" if (said := self._stderr.text().strip()) else ""

    def let_go(self) -> None:
        self._draining.cancel()
        self.process.ignore_output()
        self.process.close_stdin()

    async def kill(self) -> None:
        self._draining.cancel()
        with suppress(SandboxDied):
            await self.process.kill()

    async def _drain(self) -> None:
        with suppress(SandboxDied):
            await self._stderr.drain(self.process.stderr)


class _Stdio:
    version: str | None = None

    def __init__(self, sandbox: Sandbox, argv: Sequence[str]) -> None:
        self._sandbox = sandbox
        self._argv = argv
        self._pipe: _Pipe | None = None

    async def open(self) -> None:
        self._pipe = _Pipe(await self._sandbox.spawn(self._argv))

    @asynccontextmanager
    async def exchange(self, request: Json) -> AsyncIterator[AsyncIterator[Json]]:
        await self.notify(request)
        yield self._messages()

    async def notify(self, message: Json) -> None:
        assert self._pipe
        with suppress(OSError):  # It has ended, as the next read will tell.
            await self._pipe.process.write(orjson.dumps(message) + b"\n")

    def last_words(self) -> str:
        return self._pipe.last_words() if self._pipe else ""

    async def close(self) -> None:
        # Not a kill, which would also end an app that one of its tools started, before the checks.
        if self._pipe:
            self._pipe.let_go()

    async def _messages(self) -> AsyncIterator[Json]:
        assert self._pipe
        while line := await self._pipe.line():
            if message := _message(line):
                yield message
        raise McpError(f"The MCP server exited with code {await self._pipe.exit_code()}.{self.last_words()}")


class _Http:
    """Streamable HTTP, with one curl for each request."""

    version: str | None = None

    def __init__(self, sandbox: Sandbox, url: str, headers: Json) -> None:
        self._sandbox = sandbox
        self._url = url
        self._headers = {"accept": "application/json, text/event-stream", **headers}

    async def open(self) -> None:
        pass

    @asynccontextmanager
    async def exchange(self, request: Json) -> AsyncIterator[AsyncIterator[Json]]:
        pipe, head = await self._send(request)
        try:
            if session := head["mcp-session-id"]:
                self._headers["mcp-session-id"] = session
            yield _messages_in(pipe, streamed=head.get_content_type() == "text/event-stream")
        finally:
            await pipe.kill()

    async def notify(self, message: Json) -> None:
        pipe, _ = await self._send(message)
        await pipe.kill()

    def last_words(self) -> str:
        return ""

    async def close(self) -> None:
        pass

    async def _send(self, message: Json | None) -> tuple[_Pipe, Message]:
        """A POST, or a GET if there is no message, up to the end of its reply's headers."""
        argv = ["curl", "-qsSiNgL", "--noproxy", "*", "--proto", "=http,https", "--url", self._url]
        for name, value in (self._headers | self._headers_for(message or {})).items():
            argv += ["-H", f"{name}: {value}"]
        argv += ["-H", "content-type: application/json", "--data-binary", "@-"] if message else []
        pipe = _Pipe(await self._sandbox.spawn([part.replace("\0", "") for part in argv]))
        try:
            with suppress(OSError):
                await pipe.process.write(orjson.dumps(message) if message else b"")
            pipe.process.close_stdin()
            return pipe, await self._head(pipe)
        except BaseException:
            await pipe.kill()
            raise

    def _headers_for(self, message: Json) -> Json:
        name = message.get("params", {}).get("name")
        headers = {"mcp-protocol-version": self.version, "mcp-method": message.get("method")}
        return {key: value for key, value in {**headers, "mcp-name": name and quote(name)}.items() if value}

    async def _head(self, pipe: _Pipe) -> Message:
        while first := await pipe.line():
            status, lines = b"".join(first.split()[1:2]).decode(errors="replace"), list[bytes]()
            while len(lines) < _MOST_HEADER_LINES and (line := await pipe.line()).strip():
                lines.append(line[:8192])
            head = email.message_from_bytes(b"".join(lines))
            if status.startswith("2"):
                return head
            if not status.startswith("1") and not (status.startswith("3") and head["location"]):
                said = (await _rest(pipe)).decode(errors="replace")
                raise McpError(f"{self._url} answered {status}: {said}")
        # Only at the start, when the agent cannot yet have removed it.
        if await pipe.exit_code() == 127 and not self.version:
            reason = (
                "The builtin agent needs curl in the sandbox to reach an MCP server. Add it to the image."
            )
            raise Fault("setup", reason, passing=False)
        raise McpError(f"{self._url} could not be reached.{pipe.last_words()}")


class _Sse(_Http):
    """The older HTTP transport: every reply comes down one stream, whose first event says where to post."""

    _stream: _Pipe | None = None

    async def open(self) -> None:
        self._stream, _ = await self._send(None)
        try:
            self._url = urljoin(self._url, (await _event(self._stream)).decode().strip()[:8192])
        except ValueError:
            raise McpError(f"{self._url} did not say where to post.") from None

    @asynccontextmanager
    async def exchange(self, request: Json) -> AsyncIterator[AsyncIterator[Json]]:
        assert self._stream
        await self.notify(request)
        yield _messages_in(self._stream, streamed=True)

    async def close(self) -> None:
        if self._stream:
            await self._stream.kill()


async def _messages_in(pipe: _Pipe, *, streamed: bool) -> AsyncIterator[Json]:
    while data := await (_event(pipe) if streamed else _rest(pipe)):
        if message := _message(data):
            yield message


async def _event(pipe: _Pipe) -> bytes:
    """The next event's data. Empty at the end."""
    data = bytearray()
    while (line := await pipe.line()) and (line.strip() or not data):
        data += line[5:] if line.startswith(b"data:") else b""
        if len(data) > LARGEST_MESSAGE:
            raise _too_large()
    return bytes(data)


async def _rest(pipe: _Pipe) -> bytes:
    data = bytearray()
    while line := await pipe.line():
        data += line
        if len(data) > LARGEST_MESSAGE:
            raise _too_large()
    return bytes(data)


def _message(data: bytes) -> Json | None:
    """Other clients pass over what is not JSON, such as a server's stray logging, so we do too."""
    try:
        message = orjson.loads(data)
    except ValueError:
        return None
    return message if isinstance(message, dict) else None


def _too_large() -> McpError:
    return McpError(f"The MCP server sent a message of over {LARGEST_MESSAGE >> 20} MB.")
