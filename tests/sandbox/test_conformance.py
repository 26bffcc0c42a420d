"""What every back end must do."""

import asyncio
import hashlib
import os
import resource
from dataclasses import replace
from pathlib import Path

import certifi
import pytest

from firegoat_ci.cache import cached_folder
from firegoat_ci.definitions.plan import Limits
from firegoat_ci.errors import Fault
from firegoat_ci.sandbox import workspace
from firegoat_ci.sandbox.choose import NoNetwork
from firegoat_ci.sandbox.protocol import TRUST_BUNDLE, Completed, SandboxDied, SharedFolder, Spec


async def out(sandbox, script, **options):
    done = await sandbox.run(script, timeout_s=60, **options)
    assert done.exit_code == 0, done.output
    return done.output.strip()


async def running(sandbox, word):
    return await out(
        sandbox,
        f"grep -sal '^sleep.{word}' /proc/[0-9]*/cmdline | wc -l",
    )


async def test_commands_give_results(sandbox):
    assert await out(sandbox, 'pwd; echo "$A"; cat', env={"A": "a b"}, stdin=b"in") == "/workspace\na b\nin"
    failed = await sandbox.run("echo oops >&2; (exit 3); echo unreached", timeout_s=60)
    assert (failed.exit_code, failed.output) == (3, "oops\n")
    assert (await sandbox.run("kill -9 $$", timeout_s=60)).exit_code == 137

    assert await out(sandbox, "grep -sal 'only-in-thi[s]' /proc/*/cmdline | wc -l # only-in-this") == "0"

    missing = await sandbox.spawn(["no-such-program"])
    assert await missing.wait() == 127
    assert b"no-such-program" in await missing.stderr.read()

    assert await out(sandbox, r"printf 'a\377b'") == "a\ufffdb"
    flood = await out(sandbox, "echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo last")
    assert flood.startswith("first") and flood.endswith("last") and "left out" in flood
    assert len(flood) < 200_000


async def test_pipes_carry_any_amount_both_ways(sandbox):
    data = os.urandom(9_000_000)
    process = await sandbox.spawn(["cat"])
    echoed = asyncio.ensure_future(process.stdout.read())
    await process.write(data)
    process.close_stdin()
    assert hashlib.sha256(await echoed).digest() == hashlib.sha256(data).digest()
    assert await process.wait() == 0

    deaf = await sandbox.spawn(["true"])
    await deaf.write(data)
    assert await deaf.wait() == 0


async def test_a_time_out_kills_the_whole_tree_and_spares_servers(sandbox):
    await out(sandbox, "(while echo tick; do sleep 0.05; done; ) & sleep 701 &")
    late = await sandbox.run("(setsid sleep 702 &); nohup sleep 702 & echo begun; sleep 702", timeout_s=1)
    assert late.timed_out and "begun" in late.output
    assert await running(sandbox, "702") == "0"
    assert await running(sandbox, "701") != "0"
    assert await sandbox.busy()


async def test_the_shell_keeps_its_state(sandbox):
    shell = sandbox.shell({"A": "1"})

    async def run(command, timeout_s=60):
        done = await shell.run(command, timeout_s)
        return done.exit_code, done.output

    assert await run("cd /tmp; B=2") == (0, "")
    assert await run("printf %s $PWD$A$B; cat; false") == (1, "/tmp12")
    assert (await run("if 'unclosed"))[0] == 2
    assert await run("cat <<E\n$B\nE") == (0, "2\n")
    assert await run("sleep 703 &") == (0, "")
    late = await shell.run("(setsid sleep 704 &); echo begun; sleep 704", 1)
    assert late.timed_out and late.output == "begun\n"
    assert (await running(sandbox, "703"), await running(sandbox, "704")) == ("1", "0")
    assert await run("set -eux") == (0, "")
    assert await run("false; echo on$UNSET") == (0, "on\n")
    assert await shell.run("exit 5", 60) == Completed(5, "", ended_shell=True)
    assert await run("exec >/dev/null; echo hidden") == (0, "")
    await shell.restart()
    assert await run("pwd") == (0, "/workspace\n")


async def test_a_server_is_not_held_up_by_output_that_nobody_reads(quick_sandbox):
    server = "(until test -f go; do sleep 0.02; done; head -c 9000000 /dev/zero; touch %s) &"
    shell = quick_sandbox.shell()
    await shell.run(server % "one", 60)
    shell.close()
    harness = await quick_sandbox.spawn(["sh", "-c", server % "two" + " cat"])
    harness.ignore_output()
    await out(quick_sandbox, "touch go; until test -f one -a -f two; do sleep 0.02; done")


async def test_connections_past_the_limit_wait_their_turn(start_sandbox):
    class Network(NoNetwork):
        def accept(self, connection, address, port):
            connection.set_protocol(asyncio.Protocol())
            connection.write(b"x")

    client = """
import socket
every = [socket.create_connection(("11.9.9.9", 80)) for _ in range(700)]
print(sum(len(each.recv(1)) + (each.close() or 0) for each in every))
"""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        sandbox = await start_sandbox(Network())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert await out(sandbox, "python3", stdin=client.encode()) == "700"


async def test_files(sandbox, tmp_path):
    await sandbox.write("deep/a.txt", b"one\n")
    assert await sandbox.read("/workspace/deep/a.txt") == b"one\n"
    await out(sandbox, "mkfifo pipe; ln -s /dev/null check.sh; mkdir data.txt; ln -s /tmp tests")
    for path, limit in (("pipe", 10), ("deep", 10), ("/dev/zero", 10), ("deep/a.txt", 2)):
        with pytest.raises(OSError):
            await sandbox.read(path, limit)
    with pytest.raises(FileNotFoundError):
        await sandbox.read("absent")
    with pytest.raises(OSError):
        await sandbox.write("pipe", b"x")

    for name in ("check.sh", "data.txt", "tests/t.py", ".git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "outside").symlink_to(__file__)
    await sandbox.copy_in(tmp_path, ".")
    assert (
        await out(sandbox, "cat check.sh data.txt tests/t.py deep/a.txt") == "check.shdata.txttests/t.pyone"
    )
    assert await out(sandbox, "test ! -e .git; test ! -e outside; ls /tmp") == ""
    # The host's trouble must not pass for a workspace that the agent spoilt.
    with pytest.raises(Fault):
        await sandbox.copy_in(tmp_path / "absent", ".")


async def test_the_diff_shows_what_changed(sandbox):
    await out(sandbox, "seq 3 > kept; seq 3 > edited; seq 3 > gone; seq 9000 > long")
    before = await workspace.read_tree(sandbox)
    await out(
        sandbox,
        "sed -i s/2/two/ edited; sed -i s/^77$/x/ long; rm gone; echo hi > new; ln -s /etc/hosts link;"
        "mkfifo f; mkdir node_modules; echo no > node_modules/x",
    )
    text = workspace.diff(before, await workspace.read_tree(sandbox))
    assert "-2\n+two\n" in text and "+++ b/new\n@@ -0,0 +1 @@\n+hi\n" in text
    assert "--- a/gone\n+++ /dev/null" in text and "+symbolic link to /etc/hosts" in text
    assert "@@ -77,1 +77,1 @@\n-77\n+x\n" in text
    assert "kept" not in text and "node_modules" not in text and "localhost" not in text


async def test_snapshots_copies_and_shared_folders(backend, tmp_path_factory):
    shared = SharedFolder(
        "test-tools-1", cached_folder("test-tools-1", lambda f: (f / "t").write_text("tool"))
    )
    spec = Spec(shared=[shared], trust=Path(certifi.where()).read_bytes())
    first = await backend.start(spec, NoNetwork())
    ours = f"/etc/hosts /etc/resolv.conf {TRUST_BUNDLE}"
    await out(first, f"echo a > a; echo b > ~/b; echo c > /etc/c; echo '# mine' | tee -a {ours}")
    assert not await first.busy()
    snapshot = await backend.snapshot(first)
    await out(first, "rm a; echo later > later; touch /dev/shm/lost")
    assert await first.busy()
    second = await backend.start(replace(spec, image=snapshot), NoNetwork())
    assert await out(second, f"cat {ours} | grep -c '# mine'") == "3"
    assert await out(second, f"ls; cat ~/b /etc/c {shared.inside}/t") == "a\nb\nc\ntool"
    assert (await second.run(f"touch {shared.inside}/t", timeout_s=60)).exit_code
    await first.copy_workspace_to(second)
    assert await out(second, "ls") == "later"


async def test_all_traffic_comes_out_and_the_agents_ports_are_its_own(backend):
    seen = []

    class Echo(asyncio.Protocol):
        def __init__(self, connection):
            self.connection = connection

        def data_received(self, data):
            self.connection.write(data.upper())

    class Network:
        async def resolve(self, query):
            answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + bytes([11, 0, 0, 7])
            question = query[12 : query.index(b"\0", 12) + 5]
            found = question.endswith(b"\0\1\0\1")
            return query[:2] + b"\x81\x80\0\1\0" + bytes([found]) + b"\0\0\0\0" + question + answer * found

        def accept(self, connection, address, port):
            seen.append((address, port))
            connection.set_protocol(Echo(connection))

    sandbox = await backend.start(Spec(), Network())
    await sandbox.write("index.html", b"mine")
    await out(sandbox, "python3 -m http.server 80 & until curl -s localhost >/dev/null; do sleep 0.05; done")
    client = """
import socket
socket.getaddrinfo("docs.example", 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
for place in ("docs.example", 80), ("11.9.9.9", 5432):
    with socket.create_connection(place) as s:
        s.sendall(b"hello"); s.shutdown(socket.SHUT_WR); print(s.makefile().read())
"""
    assert await out(sandbox, "python3; curl -s localhost", stdin=client.encode()) == "HELLO\nHELLO\nmine"
    assert seen == [("11.0.0.7", 80), ("11.9.9.9", 5432)]

    reader, writer = await sandbox.connect(80)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    assert (await reader.read()).endswith(b"mine")
    writer.close()
    with pytest.raises(ConnectionRefusedError):
        await sandbox.connect(81)


async def test_the_supervisor_and_the_host_are_out_of_reach(sandbox, tmp_path):
    await sandbox.run("kill -9 -1; for s in 2 9 15 19; do kill -$s 1; done", timeout_s=60)
    for attempt in (
        "echo x > /proc/1/fd/1",
        "cat /proc/1/environ",
        "touch /.firegoat/runtime/x",
        f"ls {tmp_path}",
    ):
        assert (await sandbox.run(attempt, timeout_s=60)).exit_code, attempt
    masks = await out(sandbox, "grep Cap /proc/self/status | cut -f2")
    assert not any(int(mask, 16) & 1 << 12 for mask in masks.split()), "NET_ADMIN"
    assert "PYTEST" not in await out(sandbox, "env; test ! -e /var/run/docker.sock")
    await sandbox.close()
    with pytest.raises(SandboxDied):
        await sandbox.run("true", timeout_s=60)


async def test_limits_hold(backend):
    limits = Limits(memory_bytes=128 << 20, disk_bytes=64 << 20, processes=64)
    sandbox = await backend.start(Spec(limits=limits), NoNetwork())
    hog = "import time\nkept = []\nwhile True: kept.append(b'x' * (8 << 20)); time.sleep(0.1)"
    assert (await sandbox.run("python3", stdin=hog.encode(), timeout_s=60)).exit_code == 137
    bomb = await sandbox.run("f() { f | f & }; f; while :; do :; done", timeout_s=60)
    assert not bomb.timed_out
    filler = "for i in $(seq 400); do head -c 8000000 /dev/zero > f$i; sleep 0.02; done"
    assert (await sandbox.run(filler, timeout_s=60)).exit_code
    assert int(await out(sandbox, "ls | wc -l")) < 100
    assert "processes" in " ".join(sandbox.breaches)
