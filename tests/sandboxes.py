"""Fixtures that start real sandboxes."""

import functools
import secrets
import shutil
import subprocess

import pytest

from firegoat_ci.sandbox.choose import NoNetwork, open_backend
from firegoat_ci.sandbox.protocol import Spec


@functools.cache
def works(name):
    probe = ["docker", "image", "inspect", "firegoat-base"] if name == "docker" else ["bwrap", "--version"]
    return bool(shutil.which(probe[0])) and subprocess.run(probe, capture_output=True).returncode == 0


def require(name):
    if not works(name):
        pytest.skip(f"{name} does not work here")
    return name


@pytest.fixture(params=["bubblewrap", "docker"])
def backend_name(request):
    return require(request.param)


@pytest.fixture(scope="session")
def quick_backend_name():
    return "bubblewrap" if works("bubblewrap") else require("docker")


@pytest.fixture
async def backend(backend_name):
    opened = await open_backend(backend_name, f"test-{secrets.token_hex(4)}")
    yield opened
    await opened.close()


@pytest.fixture
async def sandbox(backend):
    return await backend.start(Spec(), NoNetwork())


@pytest.fixture
async def start_sandbox(quick_backend_name):
    opened = await open_backend(quick_backend_name, f"test-{secrets.token_hex(4)}")
    yield lambda network=None, **spec: opened.start(Spec(**spec), network or NoNetwork())
    await opened.close()


@pytest.fixture
async def quick_sandbox(start_sandbox):
    return await start_sandbox()
