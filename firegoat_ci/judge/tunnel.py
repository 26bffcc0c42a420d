"""The browser's only way out: a SOCKS proxy whose every connection ends inside the sandbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from firegoat_ci.definitions.values import is_loopback
from firegoat_ci.sandbox.protocol import Sandbox, SandboxDied

MAX_CONNECTIONS = 128
# RFC 1928. Chromium sends every destination as a name, so nothing is ever looked up on this machine.
_NO_LOGIN, _CONNECT_BY_NAME = b"\x05\x00", b"\x05\x01\x00\x03"
_GRANTED, _REFUSED = b"\x05\x00\x00\x01" + bytes(6), b"\x05\x05\x00\x01" + bytes(6)


@asynccontextmanager
async def tunnel(sandbox: Sandbox) -> AsyncIterator[str]:
    """Yields the proxy's URL."""
    carrying: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(carrying) >= MAX_CONNECTIONS:
            return writer.close()
        task = asyncio.create_task(_carry(sandbox, reader, writer))
        carrying.add(task)
        return task.add_done_callback(carrying.discard)

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in carrying:
            task.cancel()
        await asyncio.gather(*carrying, return_exceptions=True)


async def _carry(sandbox: Sandbox, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        host, port = await _destination(reader, writer)
        if not is_loopback(host):
            raise ConnectionRefusedError(host)
        app_reader, app_writer = await sandbox.connect(port)
    except (OSError, EOFError, SandboxDied):
        writer.write(_REFUSED)
    else:
        writer.write(_GRANTED)
        await asyncio.gather(_pump(reader, app_writer), _pump(app_reader, writer))
    finally:
        writer.close()


async def _destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_LOGIN)
    request = await reader.readexactly(5)
    if not request.startswith(_CONNECT_BY_NAME):
        raise ConnectionRefusedError("not a connection by name")
    host = await reader.readexactly(request[4])
    return host.decode("latin-1").lower(), int.from_bytes(await reader.readexactly(2))


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError, SandboxDied):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
                await writer.drain()
    finally:
        writer.close()
