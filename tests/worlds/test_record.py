"""Recording from real servers, then replaying sealed, through the command line and real sandboxes."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest
from standins.sites import Site
from support import ROOT, firegoat

PROMETHEUS = shutil.which("prometheus", path=f"{os.environ['PATH']}{os.pathsep}{ROOT / '.tools/bin'}")


def define(root, script, goal, **more):
    prompt = {"prompt": "Do it.", "agent": {"harness": "command", "run": script}, "end-goal": {"run": goal}}
    prompt |= {"default-checks": False, "rollouts": 1, "world": "real", **more}
    (root / "firegoat-ci.yml").write_text(json.dumps({"prompts": {"task": prompt}}))


def run(root, backend, *args):
    result = firegoat(*args, "--sandbox", backend, "--json", cwd=root, env={"TOKEN": "t0p-s3cret-value"})
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


@contextmanager
def prometheus(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "prometheus.yml").write_text("global: {}\n")
    arguments = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen([PROMETHEUS, *arguments], cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://{address}/-/ready"):
                    break
                time.sleep(0.05)
            yield f"http://{address}/api"  # some builds have no web pages, and fail at the root
        finally:
            server.kill()


CURL = """
api=https://prometheus.acme.test/v1
curl -fsS --compressed -H "Authorization: Bearer $TOKEN" "$api/query?query=vector(6)*7&time=$(date +%s)" > got
curl -fsS -H "Authorization: Bearer $TOKEN" $api/query -d 'query=sum(vector(2))' -d timeout=5s >> got
"""
PYTHON = """
python3 - <<'END'
import json, socket, urllib.error, urllib.parse, urllib.request

def ask(query="", form=None, key="another-key"):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    body = form and urllib.parse.urlencode(form).encode()
    url = "https://prometheus.acme.test/v1/query" + (query and "?" + urllib.parse.urlencode(query))
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, body, headers))
        return json.load(reply)["data"]["result"][0]["value"][1]
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)["error"]["differences"][0]

assert ask({"time": 1900000000.5, "query": "vector(6)*7"}) == "42"
assert ask(form={"timeout": "5s", "query": "sum(vector(2))"}) == "2"
status, why = ask({"time": 1900000000, "query": "vector(6)*8"})
assert status == 400 and "vector(6)*7" in why
assert ask({"time": 1900000000, "query": "vector(6)*7"}, key=None)[0] == 401
try:
    socket.gethostbyname("elsewhere.test")
except socket.gaierror:
    open("done", "w")
END
"""


@pytest.mark.skipif(not PROMETHEUS, reason="prometheus is neither on PATH nor in .tools/bin")
def test_a_world_from_curl_serves_python_after_prometheus_is_gone(tmp_path, quick_backend_name):
    define(tmp_path, CURL, "grep -q 42 got", env=["TOKEN"])
    with prometheus(tmp_path) as url:
        mapped = f"prometheus.acme.test={url}"
        assert run(tmp_path, quick_backend_name, "world", "record", "real", "--url-map", mapped)["added"] == 2
    assert "s3cret" not in (tmp_path / "worlds/real/recordings/prometheus.acme.test.json").read_text()
    [recorded] = (tmp_path / "firegoat-results").iterdir()

    define(tmp_path, PYTHON, "test -f done")
    [rollout] = run(tmp_path, quick_backend_name, "run")["lanes"][0]["rollouts"]
    assert (rollout["world_requests"], rollout["world_misses"]) == (4, 2)

    # The past run's log holds the same world.
    shutil.rmtree(tmp_path / "worlds")
    assert firegoat("world", "import", "real", recorded.name, cwd=tmp_path).returncode == 0
    assert run(tmp_path, quick_backend_name, "run")["verdict"] == "passed"


@contextmanager
def package_index(folder):
    (folder / "simple/acme").mkdir(parents=True)
    metadata = "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n\nLog in with password='hunter22'.\n"
    wheel = folder / "acme-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("acme.py", "ANSWER = 42\n")
        archive.writestr("acme-1.0.dist-info/METADATA", metadata)
        archive.writestr("acme-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("acme-1.0.dist-info/RECORD", "")
    (folder / f"{wheel.name}.metadata").write_text(metadata)
    of_wheel, of_metadata = (hashlib.sha256(it).hexdigest() for it in (wheel.read_bytes(), metadata.encode()))
    link = f'<a href="/{wheel.name}#sha256={of_wheel}" data-core-metadata="sha256={of_metadata}">acme</a>'
    (folder / "simple/acme/index.html").write_text(f"<!DOCTYPE html>{link}")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_pip_installs_from_a_sealed_world(tmp_path, quick_backend_name):
    index = "--isolated --disable-pip-version-check --index-url https://pypi.acme.test/simple"
    define(tmp_path, f"python3 -m pip install {index} --target . acme", "python3 -c 'import acme'")
    with package_index(tmp_path / "index") as url:
        run(tmp_path, quick_backend_name, "world", "record", "real", "--url-map", f"pypi.acme.test={url}")
    [rollout] = run(tmp_path, quick_backend_name, "run")["lanes"][0]["rollouts"]
    assert (rollout["outcome"], rollout["world_misses"]) == ("succeeded", 0)


STREAMS = """
python3 - <<'END'
import http.client

def ask(path, **headers):
    connection = http.client.HTTPSConnection("api.acme.test")
    connection.request("GET", path, headers=headers)
    return connection.getresponse()

socket = ask("/socket", Connection="Upgrade", Upgrade="websocket")
assert (socket.status, socket.fp.read(4)) == (101, b"\\x81\\x02hi")
assert ask("/events").readline() == b"data: 1\\n"
assert (ask("/odd").status, ask("/latin").read()) == (999, b"ok")
open("done", "w")
END
"""


async def test_what_never_ends_or_cannot_be_replayed_spoils_no_recording(project, quick_backend_name):
    def answer(visit):
        def events():
            yield b"data: 1\n\ndata: unfinish"
            visit.rfile.read()

        if visit.path == "/socket":
            visit.wfile.write(
                b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x02hi"
            )
            visit.rfile.read()
        elif visit.path == "/events":
            visit.stream(events(), content_type="text/event-stream")
        else:
            visit.reply("ok", 999 if visit.path == "/odd" else 200, [("X-Name", "Zoë")])

    define(project.root, STREAMS, "test -f done", world="acme")
    with Site(answer) as site:
        mapped = f"api.acme.test={site.url}"
        recorded = run(project.root, quick_backend_name, "world", "record", "acme", "--url-map", mapped)
    call = project.rollout()
    assert recorded["added"] == 2
    assert [(await call(f"GET /{path}")).body for path in ("events", "latin")] == [b"data: 1\n\n", b"ok"]


def test_no_gate_pin_competitor_or_other_world_stands_in_the_way_of_a_recording(tmp_path, quick_backend_name):
    keys = {
        "gate": {"rule": "strict"},
        "rollouts": 20,
        "world": "real@0123456789ab",
        "scenarios": {"later": {"world": "other"}},
        "competitors": {"rival": {"url": "https://rival.test", "env": ["UNSET_RIVAL_TOKEN"]}},
    }
    define(tmp_path, "curl -fsS https://api.acme.test/v1/x", "true", **keys)
    assert "world record other" in firegoat("validate", cwd=tmp_path).stderr
    with Site() as site:
        mapped = ("--url-map", f"api.acme.test={site.url}")
        assert run(tmp_path, quick_backend_name, "world", "record", "real", "task", *mapped)["added"]
    assert [path.name for path in (tmp_path / "worlds").iterdir()] == ["real"]
