"""Docker's images, and the choice of a back end."""

import subprocess

import pytest
from projects import Project, scripted
from sandboxes import require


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
