"""Carries connections between loopback ports and Unix sockets. As a program, it is the runner's end."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
LIFELINE = "lifeline"


async def carry(
    connect: Callable[[], Awaitable[Stream]], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        far_reader, far_writer = await connect()
        try:
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        finally:
            far_writer.close()
    except (OSError, asyncio.CancelledError):
        writer.transport.abort()
    finally:
        writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    with suppress(OSError):
        writer.write_eof()


async def _dial(port: int) -> Stream:
    """Node binds `localhost` to ::1 alone."""
    try:
        return await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return await asyncio.open_connection("::1", port)


async def serve(folder: Path, ports: list[int]) -> None:
    """Says which ports have no server, then serves until the Action's container is gone."""
    closed = []
    for port in ports:
        await asyncio.start_unix_server(partial(carry, partial(_dial, port)), folder / str(port))
        try:
            (await _dial(port))[1].close()
        except OSError:
            closed.append(str(port))
    reader, writer = await asyncio.open_unix_connection(folder / LIFELINE)
    writer.write(f"{' '.join(closed)}\n".encode())
    await reader.read()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), [int(port) for port in sys.argv[2:]]))
