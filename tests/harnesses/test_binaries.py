"""Fetching a binary, from an index on loopback."""

import asyncio
import hashlib
import os
import socket
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from firegoat_ci.agents import claude_code, codex
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.errors import FiregoatError, UsageError


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The user's pip.conf names it. It has 1.0 for Arm, and a 2.0 that does not match its hash."""
    (folder := tmp_path / "claude-agent-sdk").mkdir()
    links = []
    for version in ("1.0", "2.0"):
        wheel = folder / f"claude_agent_sdk-{version}-py3-none-manylinux_2_17_aarch64.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            about = f"claude_agent_sdk-{version}.dist-info"
            archive.writestr(
                f"{about}/METADATA", f"Metadata-Version: 2.1\nName: claude-agent-sdk\nVersion: {version}\n"
            )
            archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
            program = zipfile.ZipInfo("claude_agent_sdk/_bundled/claude")
            program.external_attr = 0o100755 << 16
            archive.writestr(program, "for Arm")
        digest = hashlib.sha256(wheel.read_bytes() if version == "1.0" else b"").hexdigest()
        links.append(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>')
    (folder / "index.html").write_text("".join(links))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings = f"[global]\nindex-url = http://127.0.0.1:{server.server_port}/\nrequire-hashes = true\n"
    (tmp_path / "pip.conf").write_text(settings)
    (tmp_path / "pip.py").write_text("raise SystemExit('the repository under test ran')")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("FIREGOAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    with server:
        yield folder
        server.shutdown()


def fetch(version):
    return claude_code.prepare(AgentSpec(harness="claude-code", version=version), "arm64")


async def test_fetches_the_named_version_once_from_the_users_index(index):
    (shared,) = await fetch("1.0")
    (program,) = shared.source.iterdir()
    assert (shared.name, program.name, program.read_text()) == (
        "claude-agent-sdk-1.0-aarch64",
        "claude",
        "for Arm",
    )
    assert program.stat().st_mode & 0o777 == 0o755
    (index / "index.html").unlink()
    assert await fetch("v1.0") == [shared]


async def test_a_wheel_that_does_not_match_its_hash_is_not_kept(index):
    with pytest.raises(FiregoatError, match=r"(?i)Could not fetch claude-agent-sdk==2\.0.*expected sha256"):
        await fetch("2.0")
    assert not (index.parent / "cache/claude-agent-sdk-2.0-aarch64").exists()


async def test_a_cancel_ends_the_download(index, monkeypatch):
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        monkeypatch.setenv("PIP_TIMEOUT", "600")
        fetching = asyncio.create_task(fetch("1.0"))
        connection, _ = await loop.sock_accept(silent)
        with connection:
            assert b"claude-agent-sdk" in await loop.sock_recv(connection, 9999)
            fetching.cancel()
            assert await asyncio.wait_for(loop.sock_recv(connection, 9999), 20) == b""


async def test_what_cannot_work_is_refused_before_any_download():
    for version in ("latest", "../1.0", ">=1.0"):
        with pytest.raises(UsageError, match="exact version of PyPI's claude-agent-sdk"):
            await fetch(version)
    with pytest.raises(UsageError, match="Use http or stdio"):
        await codex.prepare(
            AgentSpec(harness="codex", mcp_servers={"old": {"type": "sse", "url": "https://a.test"}})
        )
