"""The gateway against mitmproxy in reverse mode: one upstream, one client, and each in its own process."""

import asyncio
import http.client
import multiprocessing
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from firegoat_ci.definitions.plan import NetworkPolicy, Target
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.urlmap.handler import UrlMap

PEER = Path(__file__).parent.parent / ".tools/mitmproxy"
LARGE_MB, REQUESTS, ROUNDS = 200, 300, 3


def upstream(listener: socket.socket) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
        while request := await reader.read(65536):
            if b"/large" not in request:
                writer.write(head % (b"application/json", 11) + b'{"ok":true}')
                continue
            writer.write(head % (b"application/octet-stream", LARGE_MB << 20))
            for _ in range(LARGE_MB * 4):
                writer.write(bytes(1 << 18))
                await writer.drain()

    async def run() -> None:
        await (await asyncio.start_server(serve, sock=listener)).serve_forever()

    asyncio.run(run())


def gateway(listener: socket.socket, url: str) -> None:
    async def run() -> None:
        session = Gateway(NetworkPolicy()).session([UrlMap({"api.acme.com": Target(url=url)}, lambda _: {})])

        class HandOver(asyncio.Protocol):
            def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
                transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                session.accept(transport, "127.0.0.1", 443)

        await (await asyncio.get_running_loop().create_server(HandOver, sock=listener)).serve_forever()

    asyncio.run(run())


def measure(port: int) -> tuple[float, float]:
    """Milliseconds a small request and a large one, over TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    client = http.client.HTTPSConnection("127.0.0.1", port, context=context)

    def timed(path: str, size: int) -> float:
        started = time.perf_counter()
        client.request("GET", path, headers={"Host": "api.acme.com"})
        response = client.getresponse()
        assert sum(map(len, iter(lambda: response.read(1 << 18), b""))) == size
        return (time.perf_counter() - started) * 1000

    return statistics.median(timed("/", 11) for _ in range(REQUESTS)), timed("/large", LARGE_MB << 20)


def main() -> None:
    if not (PEER / "bin/mitmdump").exists():
        uv = [sys.executable, "-m", "uv"]
        subprocess.run([*uv, "venv", "--python", ">=3.12", str(PEER)], check=True)
        subprocess.run([*uv, "pip", "install", "--python", str(PEER), "mitmproxy"], check=True)
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    origin, ours, theirs = (listener.getsockname()[1] for listener in listeners)
    listeners.pop().close()
    url = f"http://127.0.0.1:{origin}"
    multiprocessing.Process(target=upstream, args=(listeners[0],), daemon=True).start()
    multiprocessing.Process(target=gateway, args=(listeners[1], url), daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        options = (
            f"-q --mode reverse:{url}@127.0.0.1:{theirs} --set stream_large_bodies=1m --set confdir={home}"
        )
        peer = subprocess.Popen([PEER / "bin/mitmdump", *options.split()])
        try:
            while peer.poll() is None and socket.socket().connect_ex(("127.0.0.1", theirs)):
                time.sleep(0.1)
            rounds = [(measure(ours), measure(theirs)) for _ in range(ROUNDS)]
        finally:
            peer.terminate()
            peer.wait()
    print("| | Gateway | mitmproxy | Ratio | Target |\n|---|---|---|---|---|")
    for index, (name, target) in enumerate([("A small request", 0.5), (f"A body of {LARGE_MB} MB", 1)]):
        own, other = (statistics.median(pair[side][index] for pair in rounds) for side in (0, 1))
        print(f"| {name} | {own:.2f} ms | {other:.2f} ms | {own / other:.2f} | {target} or less |")


if __name__ == "__main__":
    main()
