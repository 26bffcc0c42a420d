"""Servers on loopback that stand for previews and production, and a way into a session with no sandbox."""

import asyncio
import ssl
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from firegoat_ci.definitions.plan import NetworkPolicy, Plan, Target
from firegoat_ci.gateway.certificates import Authority
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.gateway.names import NoSuchName, Resolver
from firegoat_ci.urlmap.handler import UrlMap


@cache
def company_authority():
    """Signs the certificates of the sites here."""
    return Authority()


def callers_bundle(folder):
    """A file for SSL_CERT_FILE, with which the gateway trusts the sites here."""
    path = folder / "callers-bundle.pem"
    path.write_bytes(company_authority().pem)
    return str(path)


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    body: bytes
    client_port: int


class Visit(BaseHTTPRequestHandler):
    """One request to a `Site`. Answer with `reply` or `stream`, or write to `wfile`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self):
        self.body = self._read_body()
        target = self.requestline.split()[1]
        self.server.requests.append(
            Seen(self.command, target, self.headers, self.body, self.client_address[1])
        )
        self.server.answer(self)

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def _head(self, status, headers, content_type):
        self.send_response(status)
        for name, value in [("Content-Type", content_type), *headers]:
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body=b"", status=200, headers=(), content_type="text/plain"):
        body = body.encode() if isinstance(body, str) else body
        self._head(status, [*headers, ("Content-Length", len(body))], content_type)
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces, headers=(), content_type="text/plain", trailers=b""):
        self._head(200, [*headers, ("Transfer-Encoding", "chunked")], content_type)
        for piece in pieces:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n%b\r\n" % trailers)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """Serves from threads. `answer(visit)` may be replaced at any time. `tls` is the certificate's name."""

    request_queue_size = 128

    def __init__(self, answer=lambda visit: visit.reply("ok"), *, tls=None):
        super().__init__(("127.0.0.1", 0), Visit)
        self.answer = answer
        self.requests = []
        self.connections = 0
        self.port = self.server_address[1]
        self.url = f"https://{tls}:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        self._context = tls and company_authority().server_context(tls, ("http/1.1",))

    def finish_request(self, request, client_address):
        self.connections += 1
        with self._context.wrap_socket(request, server_side=True) if self._context else request as connection:
            Visit(connection, client_address, self)

    def handle_error(self, *_):
        pass  # clients hang up on purpose

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Zone(Resolver):
    """The whole of DNS, so that no test asks a real server. `hosts` maps names to addresses."""

    def __init__(self, hosts=(), records=()):
        self.hosts = {"localhost": ["127.0.0.1"], **dict(hosts)}
        self._records = records
        self.asked = []

    async def addresses(self, name):
        self.asked.append(name)
        if name not in self.hosts:
            raise NoSuchName(name)
        return self.hosts[name]

    async def records(self, name, kind):
        self.asked.append(name)
        known = [records for records in self._records if records.name.to_text(True) == name]
        if not known and name not in self.hosts:
            raise NoSuchName(name)
        return [records for records in known if records.rdtype == kind]


@asynccontextmanager
async def door(session, address, port):
    """A loopback port whose connections reach the session as if a sandbox had made them to that address."""

    class HandOver(asyncio.Protocol):
        def connection_made(self, transport):
            session.accept(transport, address, port)

    server = await asyncio.get_running_loop().create_server(HandOver, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


def strict_context(gateway, alpn=()):
    context = ssl.create_default_context(cadata=gateway.authority.pem.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(alpn)
    return context


@asynccontextmanager
async def client_for(gateway, session, *, http2=False):
    """An httpx client that sees the network as a sandbox does: the session resolves and takes everything."""
    import httpcore
    import httpx

    class ThroughSession(httpcore.AnyIOBackend):
        async def connect_tcp(self, host, port, **options):
            address = host if host[0].isdigit() else await look_up(session, host)
            if not address:
                raise httpcore.ConnectError(f"no such name: {host}")
            async with door(session, address, port) as local_port:
                stream = await super().connect_tcp("127.0.0.1", local_port)
                await asyncio.sleep(0.002)  # lets the door take it before closing
                return stream

    transport = httpx.AsyncHTTPTransport(verify=strict_context(gateway), http2=http2)
    transport._pool._network_backend = ThroughSession()
    async with httpx.AsyncClient(transport=transport, timeout=30, trust_env=False) as client:
        yield client


async def ask(session, name, kind="A"):
    import dns.message

    return dns.message.from_wire(await session.resolve(dns.message.make_query(name, kind).to_wire()))


async def look_up(session, name):
    reply = await ask(session, name)
    return reply.answer[0][0].address if reply.answer else None


@asynccontextmanager
async def connection_to(session, address, port, *, tls=None, server_name=None):
    """A raw connection, for what no well-behaved client would send."""
    async with door(session, address, port) as local_port:
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", local_port, ssl=tls, server_hostname=server_name if tls else None
        )
        try:
            yield reader, writer
        finally:
            writer.transport.abort()


async def raw_get(session, address, port, host, target="/", **tls):
    async with connection_to(session, address, port, **tls) as (reader, writer):
        writer.write(f"GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
        return await reader.read()


def unchecked_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def url_map(targets, **secrets):
    """`targets` maps hosts to URLs or to `Target`s."""
    targets = {host: Target(url=to) if isinstance(to, str) else to for host, to in targets.items()}
    return UrlMap(targets, Plan(lanes=(), digest="", secrets=secrets).values)


@pytest.fixture
async def open_gateway(tmp_path_factory, monkeypatch):
    """Makes gateways that trust the sites here, and know only the given names."""
    monkeypatch.setenv("SSL_CERT_FILE", callers_bundle(tmp_path_factory.mktemp("trust")))
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    opened = []

    def make(hosts=(), *, allow=(), internet=True, records=(), **options):
        policy = NetworkPolicy(allow=tuple(allow), internet=internet)
        opened.append(Gateway(policy, resolver=Zone(hosts, records), **options))
        return opened[-1]

    yield make
    for gateway in opened:
        await gateway.close()
