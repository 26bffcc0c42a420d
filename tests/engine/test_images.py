"""Docker's images, and the choice of a back end."""

import http.server
import ssl
import subprocess
import threading
from functools import partial

import certifi
import pytest
from projects import Project, scripted
from sandboxes import require

from firegoat_ci.sandbox.docker import Docker


@pytest.fixture
def on_docker(tmp_path):
    return Project(tmp_path, require("docker"))


def test_an_image_needs_nothing_but_a_shell(on_docker):
    """It has no Python, another user, an entry point of its own and a variable that would break ours."""
    libraries = subprocess.check_output(["ldd", "/bin/sh"], text=True).split()
    for path in ("/bin/sh", *(word for word in libraries if word.startswith("/"))):
        copy = on_docker.path / "image/root" / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-L", path, copy], check=True)
    recipe = 'FROM scratch\nCOPY root /\nENV PYTHONHOME=/nowhere MARK=mine\nUSER 1000\nENTRYPOINT ["none"]\n'
    on_docker.write("image/Dockerfile", recipe)
    image = {"dockerfile": "image/Dockerfile"}
    on_docker.define({"p": scripted("echo $MARK > out", "read mark < out; test $mark = mine", image=image)})
    assert on_docker.run()["sandbox"] == "docker"

    on_docker.write("image/Dockerfile", "FROM scratch\nCOPY absent /\n")
    done = on_docker.command()
    assert done.returncode == 3 and "could not build" in done.stderr and "absent" in done.stderr


def test_bubblewrap_stands_in_where_no_image_can_be_had_and_the_report_says_so(on_docker):
    require("bubblewrap")
    on_docker.sandbox = "auto"
    on_docker.define({"p": scripted("true")})
    run = on_docker.run(env={"FIREGOAT_BASE_IMAGE": "Not A Name"})
    assert run["sandbox"] == "bubblewrap" and "could not build" in run["notes"][0]


def test_bubblewrap_refuses_an_image_by_name(tmp_path):
    project = Project(tmp_path, require("bubblewrap"))
    project.define({"p": scripted("true", image="node:22")})
    done = project.command()
    assert done.returncode == 2 and "`image`" in done.stderr


def test_without_an_engine_bubblewrap_serves_and_without_either_nothing_runs(tmp_path):
    require("bubblewrap")
    project = Project(tmp_path, "auto")
    project.define({"p": scripted("true")})
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    assert project.run(env=no_engine)["sandbox"] == "bubblewrap"
    done = project.command(env={**no_engine, "PATH": str(tmp_path)})
    assert done.returncode == 3 and "never run without one" in done.stderr
    done = project.command(env={**no_engine, "FIREGOAT_CACHE": str(tmp_path / "firegoat-ci.yml/cache")})
    assert done.returncode == 3 and "FIREGOAT_CACHE" in done.stderr


def test_an_engine_over_tls_is_checked_against_its_own_ca_whatever_else_is_trusted(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=engine"
    make += " -addext subjectAltName=IP:127.0.0.1 && cp cert.pem ca.pem"
    subprocess.run(make, shell=True, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "version").write_text('{"ApiVersion": "1.41", "Arch": "arm64"}')
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    files = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), files) as engine:
        engine.socket = context.wrap_socket(engine.socket, server_side=True)
        threading.Thread(target=engine.handle_request, daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{engine.server_port}")
        monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
        monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
        assert Docker("test").machine == "aarch64"
