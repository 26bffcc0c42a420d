import base64
import gzip
import itertools
import socket

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from standins.sites import Site, client_for, look_up, raw_get, url_map

from firegoat_ci.definitions.plan import Secret, Target
from firegoat_ci.errors import FiregoatError
from firegoat_ci.urlmap import preflight, proxied
from firegoat_ci.urlmap.links import Preview, link_edits
from firegoat_ci.urlmap.masking import mask_for

KEY, DOCS = "bypass/0123456789", "https://docs.acme.com"
LINKS = link_edits("docs.acme.com", {"docs.acme.com": Preview.at("https://pr.dev/v2")})
PARTS = [
    "https://pr.dev/v2",
    "https:\\/\\/pr.dev\\/v2",
    'href="/v2/',
    KEY,
    "http:",
    "//pr.dev/v2",
    "by",
    ".",
    ":",
    "x",
    "/",
    " ",
]


@given(st.lists(st.sampled_from(PARTS)), st.integers(1, 40))
async def test_where_a_body_is_split_changes_nothing(parts, size):
    data = "".join(parts).encode()

    async def pieces():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    for edit in (*LINKS, mask_for([KEY])):
        assert b"".join([piece async for piece in edit.on(pieces())]) == edit.apply(data)


async def test_links_are_mapped_back_and_secrets_stay_outside(open_gateway):
    def answer(visit):
        key, here = visit.headers["x-key"].encode(), f"{site.url}/v2"
        headers = [("Location", "/v2/a"), ("Set-Cookie", "a=1; Domain=127.0.0.1; Path=/v2"), ("Echo", KEY)]
        {
            "/v2/links": lambda: visit.reply(
                f"{here}/a {here}. {here}0 " + here.replace("/", "\\/"), 302, headers
            ),
            "/v2/split": lambda: visit.stream([bytes([byte]) for byte in key]),
            "/v2/gzip": lambda: visit.reply(gzip.compress(key), headers=[("Content-Encoding", "gzip")]),
            "/v2/br": lambda: visit.reply(key, headers=[("Content-Encoding", "br")]),
            "/v2/b64": lambda: visit.reply(base64.b64encode(b"k=" + key), content_type="image/png"),
        }[visit.path]()

    with Site(answer) as site:
        target, gateway = Target(url=f"{site.url}/v2/", headers={"x-key": Secret("KEY")}), open_gateway()
        session = gateway.session([url_map({"docs.acme.com": target}, KEY=KEY)])
        async with client_for(gateway, session) as client:
            page = await client.get(f"{DOCS}/links")
            assert page.text == f"{DOCS}/a {DOCS}. {site.url}/v20 https:\\/\\/docs.acme.com"
            assert (page.headers["Location"], page.headers["Echo"]) == ("/a", "*" * len(KEY))
            assert page.headers["Set-Cookie"] == "a=1; Domain=docs.acme.com; Path=/"
            for path in ("split", "gzip"):
                assert (await client.get(f"{DOCS}/{path}")).text == "*" * len(KEY)
            assert (await client.get(f"{DOCS}/b64", headers={"Range": "bytes=6-9"})).text == "****"
            assert (await client.get(f"{DOCS}/br")).status_code == 502
        for trick in ("/../admin", "/%2e%2e/admin", "/a/..%2f..%2fadmin", "http://other.dev/../admin"):
            reply = await raw_get(
                session, await look_up(session, "docs.acme.com"), 80, "docs.acme.com", trick
            )
            assert reply.startswith(b"HTTP/1.1 400")
        assert len(site.requests) == 5


def test_every_spelling_of_every_previews_link_is_mapped():
    previews = {f"h{n}.acme.com": Preview.at(f"http://pr.dev:{8000 + n}") for n in range(100)}
    previews["twin.acme.com"] = previews["h1.acme.com"]
    (links,) = link_edits("h1.acme.com", previews)
    page = rb"ws://pr.dev:8001 //pr.dev:8099/a http%3A%2F%2Fpr.dev%3A8002%2F http:\u002f\u002fpr.dev:8003"
    mapped = rb"wss://h1.acme.com //h99.acme.com/a https%3A%2F%2Fh2.acme.com%2F https:\u002f\u002fh3.acme.com"
    assert links.apply(page + b" //pr.dev:80011") == mapped + b" //pr.dev:80011"
    assert LINKS[1].apply(b'href="/v2/v2" href="/v2" href="/v22/"') == b'href="/v2" href="/" href="/v22/"'


async def test_only_the_previews_own_answer_counts_as_reaching_it(open_gateway, tmp_path):
    def to(url):
        return ("", 302, [("Location", url)])

    cases = [
        (("", 404), True, None),
        (("", 500), True, None),
        (to("/guide"), True, None),
        (to("https://static.acme.com/"), True, None),
        (to("https://bucket.storage.example/file"), True, None),
        (("{}", 503, [], "application/json"), False, None),
        (("Who are you?", 401, [], "text/html"), False, None),
        (("Bad gateway", 502, [], "text/html"), False, "the preview is down: it answers 502"),
        (("", 404, [("x-vercel-error", "DEPLOYMENT_NOT_FOUND")]), False, "the preview is down"),
        (("", 429, [("x-vercel-mitigated", "challenge")]), False, "login wall"),
        (to("https://vercel.com/sso-api?url=x"), False, "login page"),
        (to("https://www.acme.com/docs"), False, "www.acme.com, which is not in the url-map"),
    ]
    with Site(lambda visit: visit.reply(*reply)) as site:
        gateway = open_gateway()
        targets = {"docs.acme.com": site.url, "static.acme.com": Target(directory=tmp_path)}
        session = gateway.session([url_map(targets)])
        async with client_for(gateway, session) as client:
            for reply, reached, error in cases:
                assert (await client.get(DOCS)).status_code == reply[1]
                entry = session.log[-1]
                assert bool(entry.reached) == reached, reply
                assert error in entry.error if error else entry.error is None


async def test_a_preview_with_a_base_path_and_credentials_in_its_url(open_gateway):
    def answer(visit):
        path, _, query = visit.path.partition("?")
        if path == "/docs/":
            return visit.reply("", 308, [("Location", f"/docs?{query}")])
        return visit.reply(f"http://staging.dev:{site.port}/docs/a?{query} {visit.headers['TE']}")

    with Site(answer) as site:
        gateway = open_gateway({"staging.dev": ["127.0.0.1"]})
        mapped = url_map({"docs.acme.com": f"http://me:staging@staging.dev:{site.port}/docs?token={KEY}"})
        await preflight.preflight(mapped, gateway)
        async with client_for(gateway, gateway.session([mapped])) as client:
            page = await client.get(f"{DOCS}/?q=1", headers={"TE": "gzip"})
    assert page.text == f"{DOCS}/a?q=1&token={'*' * len(KEY)} trailers"
    assert site.requests[-1].headers["Authorization"] == "Basic bWU6c3RhZ2luZw=="


async def test_a_short_secret_does_not_break_the_framing(open_gateway):
    with Site(lambda visit: visit.reply(bytes(1_000_000), content_type="image/png")) as site:
        target, gateway = Target(url=site.url, headers={"x-debug": Secret("DEBUG")}), open_gateway()
        session = gateway.session([url_map({"docs.acme.com": target}, DEBUG="1")])
        async with client_for(gateway, session) as client:
            assert (await client.get(DOCS)).content == bytes(1_000_000)


async def test_a_hostile_preview_costs_little(open_gateway):
    bomb = gzip.compress(bytes(1 << 20)) * (proxied.MAX_INFLATED_BYTES // (1 << 20) + 1)

    def answer(visit):
        if visit.path == "/bomb":
            visit.reply(bomb, headers=[("Content-Encoding", "gzip")])
        elif visit.path == "/cut":
            visit.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
            visit.close_connection = True
        else:
            visit.stream(sent.append(1) or bytes(1 << 20) for _ in itertools.count())

    sent = []
    with Site(answer) as site, Site(lambda visit: visit.rfile.read()) as silent:
        gateway, impatient = open_gateway(), open_gateway(silence_s=0.1)
        session = gateway.session([url_map({"docs.acme.com": site.url})])
        async with client_for(gateway, session) as client:
            for path in ("bomb", "cut"):
                with pytest.raises(httpx.TransportError):
                    async with client.stream("GET", f"{DOCS}/{path}") as response:
                        async for _ in response.aiter_raw():
                            pass
                assert "broke off" in session.log[-1].error
            async with client.stream("GET", f"{DOCS}/endless"):
                session = impatient.session([url_map({"docs.acme.com": silent.url})])
                async with client_for(impatient, session) as other:
                    assert (await other.get(DOCS)).status_code == 504
                assert session.log[0].reached is None and len(sent) < 64


async def test_a_folder_is_served_as_static_hosts_do(open_gateway, tmp_path):
    for name in ("index.html", "guide/index.html", "api.html", ".env", ".well-known/a", "../outside"):
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(name)
    (tmp_path / "site/out").symlink_to("../outside")
    (tmp_path / "site/env").symlink_to(".env")
    gateway = open_gateway()
    session = gateway.session([url_map({"docs.acme.com": Target(directory=tmp_path / "site")})])
    found = {
        "": "index.html",
        "guide": "guide/index.html",
        "api?x": "api.html",
        ".well-known/a": ".well-known/a",
    }
    async with client_for(gateway, session) as client:
        for path, name in found.items():
            assert (await client.get(f"{DOCS}/{path}", follow_redirects=True)).text == name
        for path in (".env", "env", "out", "%2e%2e/outside", "a%00", "x" * 300):
            assert (await client.get(f"{DOCS}/{path}")).status_code == 404


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (("", 404), None),
        (('{"error": "log in"}', 401, [("WWW-Authenticate", "Basic")], "application/json"), None),
        (("", 302, [("Location", "https://www.acme.com/docs")]), None),
        (('<title>Acme docs</title><input type="password">', 200, [], "text/html"), None),
        (('<title>Sign in</title><input type="password">', 200, [], "text/html"), "login wall"),
        (("", 302, [("Location", "https://login.corp.example/?next=x")]), "login page"),
        (("", 404, [("x-vercel-error", "DEPLOYMENT_NOT_FOUND")]), "is down: Vercel says"),
        (("", 503), "is down: it answers 503"),
        (("Authentication Required", 401, [], "text/html"), "login wall"),
        (("", 401, [("WWW-Authenticate", "Basic")]), "login wall"),
        (("", 307, [("Location", "https://vercel.com/sso-api?url=x")]), "login page.*`headers`"),
        (("", 302, [("Location", "/")]), "in a loop"),
    ],
)
async def test_preflight(open_gateway, reply, message):
    with Site(lambda visit: visit.reply(*reply)) as site:
        checking = preflight.preflight(url_map({"docs.acme.com": site.url}), open_gateway())
        if message:
            with pytest.raises(FiregoatError, match=message):
                await checking
        else:
            await checking
        assert site.requests


async def test_preflight_names_every_preview_that_is_down(open_gateway, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        targets = {"a.dev": f"http://127.0.0.1:{deaf.getsockname()[1]}", "b.dev": Target(directory=tmp_path)}
        with pytest.raises(FiregoatError, match=r"(?s)a\.dev.*was refused.*b\.dev.*missing or empty"):
            await preflight.preflight(url_map(targets), open_gateway())
