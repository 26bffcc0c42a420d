import base64
import gzip
import json
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared

from firegoat_ci.worlds.capture import prepare
from firegoat_ci.worlds.recording import Captured

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@needs_shared
@pytest.mark.parametrize("name", ["charles", "chrome-post-bom", "firefox", "mitmproxy-error", "playwright"])
async def test_real_archives_import_and_replay(project, name):
    path = SHARED / f"data/har/{name}.har"
    assert project.cli("import", "acme", path).exit_code == 0
    call = project.rollout()
    for entry in json.loads(path.read_bytes())["log"]["entries"]:
        request, response = entry["request"], entry["response"]
        if not response["status"]:
            continue
        post, content = request.get("postData", {}), response["content"]
        body, kind = post.get("text", "").encode(), post.get("mimeType", "")
        reply = await call(f"{request['method']} {request['url']}", body, Content_Type=kind)
        assert reply.status == (200 if response["status"] == 304 else response["status"]), request["url"]
        if reply.json:
            assert reply.json == json.loads(content["text"])
        else:
            text = content.get("text", "")
            assert reply.body == (base64.b64decode(text) if content.get("encoding") else text.encode())
        assert "content-encoding" not in reply.headers


async def test_the_habits_of_other_tools(project):
    def entry(path, content, status=200, headers=(), **request):
        listed = [{"name": name, "value": value} for name, value in headers]
        request = {"method": "GET", "url": f"https://API.acme.test:443{path}", **request}
        return {"request": request, "response": {"status": status, "headers": listed, "content": content}}

    zipped = {"encoding": "base64", "text": base64.b64encode(gzip.compress(b"plain")).decode()}
    params = {"mimeType": FORM["Content-Type"], "params": [{"name": "a", "value": "1 2"}]}
    (project.root / "beside.dat").write_bytes(b"attached")
    output = project.imports(
        entry("/fiddler", zipped, headers=[("Content-Encoding", "gzip")]),
        entry("/safari#top", {"text": "x"}, headers=[(":status", "200"), ("Set-Cookie", "a=1\nb=2")]),
        entry("/insomnia", {"text": "y"}, status="200", queryString=[{"name": "n", "value": 1}], postData={}),
        entry("/form", {"text": "z"}, method="post", postData=params),
        entry("/playwright", {"_file": "beside.dat"}),
        entry("/latin é", {"text": "é", "mimeType": "text/html; charset=ISO-8859-1"}),
        entry("/lost", {"size": 90}),
        entry("/cached", {"size": 0}, status=304),
        entry("/blocked", None, status=0),
        entry("", {}, url="data:text/plain,hi"),
        {"request": None},
    )
    assert "7 exchanges added" in output
    assert output.count("Left out 1 exchange") == 4
    call = project.rollout()
    assert (await call("GET /fiddler")).body == b"plain"
    assert (await call("GET /safari")).headers.getall("set-cookie") == ["a=REDACTED", "b=REDACTED"]
    assert (await call("GET /insomnia?n=1")).body == b"y"
    assert (await call("POST /form", form={"a": "1 2"})).body == b"z"
    assert (await call("GET /playwright")).body == b"attached"
    assert (await call("GET /latin%20%C3%A9")).headers["content-type"] == "text/html; charset=utf-8"
    assert (await call("GET /lost")).missed


async def test_secrets_are_gone_and_a_login_still_replays(project):
    token, session, csrf = "tok9f8e7d6c5b4a", "s3ss10n+val/ue==", "c5rfT0kenValue99"
    secrets = [
        token,
        session,
        quote(session, safe=""),
        csrf,
        "hunter2",
        "shh",
        "r3fresh",
        "n3sted",
        "p4ss",
        "0auth",
    ]
    login = {"user": "ada", "password": "hunter2", "more": [{"clientSecret": "shh"}]}
    project.imports(
        project.entry("GET /form", reply=f'<input value="{csrf}" name="authenticity_token">'),
        project.entry(
            "POST /login",
            login,
            {"data": {"jwt": token, "refresh_token": "r3fresh", "blob": json.dumps({"api_key": "n3sted"})}},
            received={"Set-Cookie": f"sid={session}; Expires=Wed, 01 Jan 2025 00:00:00 GMT; Path=/"},
        ),
        project.entry("POST /token", "grant_type=code&code=0auth", "access_token=r3fresh&ok=1", sent=FORM),
        project.entry(
            "GET /me",
            reply={"echo": f"Hi {token}", "max_tokens": 5},
            sent={"Authorization": f"Bearer {token}"},
        ),
        project.entry(f"GET /bot{token}/go?s={quote(session, safe='')}", reply="<Password>p4ss</Password>"),
        project.entry(
            "GET https://ada:p4ss@api.acme.test/basic", status=302, received={"Location": "/?token=shh"}
        ),
    )
    assert [secret for secret in secrets if secret.encode() in project.stored()] == []
    call = project.rollout()
    reply = await call("POST /login", login | {"password": "mine"})
    assert reply.headers["set-cookie"] == "sid=REDACTED; Path=/"
    me = await call("GET /me", Authorization=f"Bearer {reply.json['data']['jwt']}")
    assert me.json == {"echo": "Hi REDACTED", "max_tokens": 5}
    assert (await call("POST /token", form={"grant_type": "code", "code": "x1"})).status == 200
    assert (await call("GET /botmine/go?s=mine")).status == 200
    assert (await call("POST /login", login | {"password": ""})).missed
    assert (await call("GET /basic")).status == 401


@pytest.mark.parametrize(
    "place",
    [
        {
            "response_headers": [
                ("Set-Cookie", "a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT, b=sesame; Path=/")
            ]
        },
        {"request_headers": [*FORM.items()], "request_body": b"password1=sesame&password2=sesame"},
        {"url": "https://a.test/?password=open'sesame"},
        {"url": "https://hooks.slack.com/services/T0AB/B0CD/x9Kq2sesame7Lm4Zp1"},
        {"url": "https://api.telegram.org/bot12345:AAx9Kq2sesame7Lm4Zp1/getMe"},
        {"response_body": b'{"url": "https://a.test/reset-password/x9Kq2sesame7Lm4Zp1"}'},
        {"response_body": b'{"acme_key": "x9Kq2sesame7Lm4Zp1"}'},
        {"response_body": b'\xef\xbb\xbf{"password": "open sesame"}'},
        {"response_body": b'<script>start({"user": {"apiToken": "sesame"}})</script>'},
        {
            "request_body": json.dumps(
                {"query": 'mutation { login(password: "open sesame") { id } }'}
            ).encode()
        },
        {"response_headers": [("Content-Type", "text/xml")], "response_body": b"\xe9<token>sesame</token>"},
    ],
)
def test_a_secret_in_an_awkward_place_is_removed(place):
    exchange = Captured(**{"method": "POST", "url": "https://a.test/", "status": 200, **place})
    stored = repr(prepare([exchange]))
    assert "sesame" not in stored
    assert "REDACTED" in stored


async def test_a_recorded_jwt_can_still_be_decoded(project):
    jwt = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhZGEiLCJleHAiOjF9.c2lnbmF0dXJl"
    project.imports(
        project.entry("POST /login", reply={"access": jwt}), project.entry("POST /me", {"as": jwt}, "Ada")
    )
    assert not any(part.encode() in project.stored() for part in jwt.split("."))
    call = project.rollout()
    token = (await call("POST /login")).json["access"]
    header, claims, _ = (base64.urlsafe_b64decode(f"{part}==") for part in token.split("."))
    assert (json.loads(header)["typ"], json.loads(claims)["exp"] > 4e9) == ("JWT", True)
    assert [(await call("POST /me", {"as": it})).status for it in (token, jwt, "")] == [200, 200, 400]


async def test_what_an_archive_lacks_makes_no_wrong_request_succeed(project):
    assert "No request has credentials" in project.imports(project.entry("GET /open", reply="x"))
    asking = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "accept,authorization",
    }
    brotli = project.entry("GET /brotli", received={"Content-Encoding": "br"})
    brotli["response"]["content"] = {"mimeType": "application/json", "encoding": "base64", "text": "iwWA/w=="}
    output = project.imports(
        project.entry("OPTIONS /me", status=204, sent=asking),
        project.entry("GET /me", reply={"name": "Ada"}),
        project.entry("POST /orders", reply={"id": 1}, sent={"Content-Length": "90"}),
        brotli,
    )
    assert "No request has credentials" not in output
    call = project.rollout()
    assert [(await call("GET /me", Authorization=key)).status for key in ("", "Bearer k")] == [401, 200]
    assert (await call("POST /orders")).status == 404
    assert (await call("GET /brotli")).missed


async def test_replies_are_in_the_order_of_their_times(project):
    times = {"c": "09:00:02-01:00", "b": "10:00:01.5000001Z", "a": "10:00:01Z"}
    project.imports(
        *(
            project.entry("GET /a", reply=n) | {"startedDateTime": f"2026-01-01T{at}"}
            for n, at in times.items()
        )
    )
    call = project.rollout()
    assert [(await call("GET /a")).body for _ in times] == [b"a", b"b", b"c"]


@given(
    secret=st.from_regex(r"[A-Za-z0-9]{10}[0-9][A-Za-z0-9+/_=-]{0,20}[A-Z]", fullmatch=True),
    before=st.sampled_from(["", "see ", "x=", '{"a": "', "<b>", "%3D"]),
    name=st.sampled_from(["Authorization", "X-Auth-Token", "Api-Key"]),
)
def test_a_secret_seen_once_is_removed_everywhere(secret, before, name):
    url = f"https://a.test/{quote(secret, safe='')}"
    early = Captured(method="GET", url=url, status=200, response_body=f"{before}{secret} end".encode())
    binary = Captured(method="GET", url=url, status=200, response_body=b"\0\xff" + secret.encode())
    late = Captured(method="GET", url="https://b.test/", status=200, request_headers=[(name, secret)])
    assert secret[:11] not in repr(prepare([early, binary, late]))


async def test_streams_are_scrubbed_and_an_oddly_named_credential_is_still_needed(project):
    stream = 'data: {"password": "plain", "token": "tok9f8e7d6c5b4a"}\n\n'
    project.imports(
        project.entry("GET /stream", reply=stream),
        project.entry("GET /odd", reply="ok", sent={"X-Acme": "tok9f8e7d6c5b4a"}),
    )
    call = project.rollout()
    assert (await call("GET /stream")).body == b'data: {"password":"REDACTED","token":"REDACTED"}\n\n'
    assert [(await call("GET /odd", X_Acme=key)).status for key in ("", "mine")] == [401, 200]


async def test_what_only_looks_secret_is_kept(project):
    reply = {
        "dependencies": {"jsonwebtoken": "^9.0.2", "cookie": "0.5.0"},
        "properties": {"password": {"type": "string"}},
        "next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRw",
        "token_type": "Bearer",
        "huge": 2**70,
        "public_key": "x9Kq2public7Lm4Zp1",
        "example": 'fetch(url, {credentials: "include", body: {"api_key": "<your key>"}})',
    }
    metadata = "Name: acme\n\nUse password='hunter22' with https://ada:pw@example.com\n"
    project.imports(
        project.entry("GET /acme", reply=reply), project.entry("GET /a.whl.metadata", reply=metadata)
    )
    call = project.rollout()
    assert (await call("GET /acme")).json == reply
    assert (await call("GET /a.whl.metadata")).body == metadata.encode()


async def test_importing_again_changes_nothing_and_keeps_edits(project):
    entries = [project.entry("GET /a", reply={"v": "first"}), project.entry("GET /b", reply="long " * 200)]
    project.write("world.yml", "# mine\ndescription: Acme\n")
    project.imports(*entries)
    path = project.folder / "recordings/api.acme.test.json"
    path.write_text(path.read_text().replace("first", "edited"))
    before = project.stored()
    assert "0 exchanges added, 2 known already" in project.imports(*entries)
    assert project.stored() == before
    project.imports(project.entry("GET /c", reply={"v": 3}), flags=["--replace"])
    call = project.rollout()
    assert (await call("GET /a")).json == {"v": "edited"}
    assert [(await call(f"GET /{path}")).missed for path in "bc"] == [True, False]
    assert (project.folder / "world.yml").read_text() == "# mine\ndescription: Acme\n"
    assert not list(project.folder.glob("bodies/*.txt"))


async def test_replacing_keeps_bodies_that_someone_edited_or_uses(project):
    project.imports(*(project.entry(f"GET /{name}", reply=name * 200) for name in ("edited", "used")))
    edited, used = sorted(project.folder.glob("bodies/*.txt"), key=Path.read_text)
    edited.write_text("mine")
    project.write("world.yml", f"pages: {{api.acme.test/page: bodies/{used.name}}}")
    project.write("recordings/later.json", '{"format_version": 1, "exchanges": []}')
    project.imports(project.entry("GET /new"), flags=["--replace"])
    call = project.rollout()
    assert [(await call(f"GET /{path}")).body[:4] for path in ("edited", "page")] == [b"mine", b"used"]
    assert (project.folder / "recordings/later.json").exists()


async def test_hosts_can_be_chosen_and_moved(project):
    (project.root / "firegoat-ci.yml").write_text("redact: ['ACME-\\d+']\n")
    project.imports(
        project.entry(
            "GET http://localhost:9090/a", reply={"next": "http://localhost:9090/b", "x": "ACME-12"}
        ),
        project.entry("GET https://ads.test/", reply="x"),
        flags=["--move", "localhost:9090=api.acme.test", "--host", "*.acme.test"],
    )
    assert (await project.rollout()("GET /a")).json == {"next": "https://api.acme.test/b", "x": "REDACTED"}
    assert json.loads(project.cli("show", "acme", "--json").output)["hosts"] == ["api.acme.test"]


def test_show_and_diff(project):
    project.imports(
        project.entry("GET /users/1", reply={"name": "Ada"}), project.entry("GET /old", reply="x")
    )
    assert "GET https://api.acme.test/users/{number}  200 × 1" in project.cli("show").output
    shutil.copytree(project.folder, old := project.root / "before")
    assert project.cli("diff", old, "acme").output == "They are the same.\n"
    project.imports(project.entry("GET /users/1", reply={"name": "Bob"}), flags=["--replace"])
    project.write("world.yml", "description: New")
    assert project.cli("diff", old, "acme").output.splitlines() == [
        "- GET https://api.acme.test/old",
        '~ GET https://api.acme.test/users/1: reply 1.json.name was "Ada", is "Bob"',
        "~ world.yml: description is new",
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [("", "not JSON"), ("[]", "log.entries"), ('{"log": {"entries": []}}', "nothing to replay")],
)
def test_a_bad_archive_is_refused_and_nothing_is_written(project, content, said):
    good = project.har() if "replay" in said else project.har(project.entry("GET /a"))
    (bad := project.root / "bad.har").write_text(content)
    result = project.cli("import", "acme", good, bad)
    assert (result.exit_code, said in result.output, project.folder.exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format_version": 1', '"format_version": 2', "newer Firegoat CI"),
        ('"exchanges"', '"note": "mine", "exchanges"', "Unknown key 'note'"),
        ('"status": 200', '"status": "ok"', "exchanges.0.response.status"),
        ('"text": "x"', '"file": "../../session.har"', "not a file inside this world"),
        ('"exchanges"', "exchanges", "api.acme.test.json:3: This is not JSON"),
    ],
)
def test_a_broken_recording_is_named(project, old, new, said):
    project.imports(project.entry("GET /a", reply="x"))
    path = project.folder / "recordings/api.acme.test.json"
    path.write_text(path.read_text().replace(old, new))
    result = project.cli("show", "acme")
    assert (result.exit_code, said in result.output) == (2, True), result.output


async def test_the_first_format_still_opens(project):
    shutil.copytree(Path(__file__).parent / "format-1", project.folder)
    call = project.rollout()
    assert (await call("POST /v1/messages", {"text": "Hi"}, Authorization="Bearer k")).json["id"] == "msg_1"
    assert (await call("GET /logo.bin")).body == b"\0\1\2"
    assert (await call("GET /v1/teams")).json == [{"id": 1, "name": "Core"}]
