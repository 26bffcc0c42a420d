"""The parsers that we wrote, each as a function of any bytes that must not raise.

To fuzz one with coverage: `uv pip install atheris && python tests/fuzz/targets.py NAME -max_total_time=600`
"""

import asyncio
import contextlib
import json
import random
import sys
from pathlib import Path


class Pipe(asyncio.Transport):
    def __init__(self):
        super().__init__()
        self.sent = b""

    def write(self, data):
        self.sent += data

    def is_closing(self):
        return False

    def get_write_buffer_size(self):
        return 0

    def abort(self):
        self.aborted = True


class Echo(asyncio.Protocol):
    async def resolve(self, query):
        return query

    def accept(self, connection, address, port):
        self.connection = connection
        connection.set_protocol(self)

    def data_received(self, data):
        self.connection.write(data)


async def frames(data):
    from firegoat_ci.sandbox import workspace
    from firegoat_ci.sandbox.docker_attach import Demultiplexer
    from firegoat_ci.sandbox.inside.frames import HEADER
    from firegoat_ci.sandbox.tunnel import Tunnel

    workspace.diff(workspace.parse_tree(data[::-1]), workspace.parse_tree(data))
    assert len(Demultiplexer()(data)) <= len(data)
    # Raw bytes rarely get past the header, so they are also read as a list of short frames.
    pieces = [piece for piece in data.split(b"\xff") if len(piece) > 1]
    for chunks in ([data], [HEADER.pack(p[0] % 12, p[1] % 8, len(p) - 2) + p[2:] for p in pieces]):
        tunnel = Tunnel(Echo())
        tunnel.connection_made(Pipe())
        process = tunnel.open("busy", ())
        for chunk in chunks:
            tunnel.data_received(chunk)
            await asyncio.sleep(0)
        tunnel.close()
        await asyncio.gather(process.stdout.read(), process.wait(), return_exceptions=True)


async def dns(data, gateways=[]):  # noqa: B006 (one for all inputs)
    from standins.sites import Zone

    from firegoat_ci.definitions.plan import NetworkPolicy
    from firegoat_ci.gateway.gateway import Gateway

    if not gateways:
        gateways.append(Gateway(NetworkPolicy(), resolver=Zone({"a": ["11.0.0.1"]})))
    session = gateways[0].session([])
    for query in (data, b"\0\1\1\0\0\1\0\0\0\0\0\0" + data):
        reply = await session.resolve(query)
        assert not reply or reply[:2] == query[:2]
    for exchange in session.log:
        exchange.model_dump_json()
    await session.close()


async def templates(data):
    from firegoat_ci.definitions.templates import fill_script, fill_text, names_in

    text = data.decode(errors="replace").replace("@", "{{v}}")
    values = dict.fromkeys(names_in(text), "it's $(a) `b`\n")
    fill_text(text, values)
    with contextlib.suppress(ValueError):
        fill_script(text, values)


def _words():
    import re

    sources = (Path(__file__).parents[2] / "firegoat_ci/agents").glob("*_events.py")
    return sorted({word for path in sources for word in re.findall(r'"([\w./]+)"', path.read_text())})


WORDS = _words()


def _value(dice, depth):
    kind = dice.randrange(8 if depth else 4)
    if kind < 4:
        return dice.choice([dice.choice(WORDS)] * 6 + [None, True, 1, -(2**63), 1.5, "", "\ud800"])
    if kind == 4:
        return [_value(dice, depth - 1) for _ in range(dice.randrange(3))]
    return {dice.choice(WORDS): _value(dice, depth - 1) for _ in range(dice.randrange(12))}


def _mutated(value, dice):
    if dice.random() < 0.06:
        return _value(dice, 2)
    if isinstance(value, dict):
        return {key: _mutated(item, dice) for key, item in value.items()}
    return [_mutated(item, dice) for item in value] if isinstance(value, list) else value


async def events(data):
    """Each line as it is and, if it is JSON, with values of the wrong type mixed in."""
    import orjson

    from firegoat_ci.agents.claude_code_events import ClaudeCodeEvents
    from firegoat_ci.agents.codex_events import CodexEvents
    from firegoat_ci.records.atif import to_atif
    from firegoat_ci.records.trace import Trace

    dice = random.Random(data)
    for parser in (ClaudeCodeEvents, CodexEvents):
        reader = parser(Trace(harness="fuzz"))
        reader.tell("task")
        for line in data.split(b"\n"):
            reader.feed(line + b"\n")
            with contextlib.suppress(ValueError, RecursionError):
                reader.feed(json.dumps(_mutated(json.loads(line), dice)).encode() + b"\n")
        orjson.dumps(to_atif(reader.trace, "fuzz"))


TARGETS = {"frames": frames, "dns": dns, "templates": templates, "events": events}

if __name__ == "__main__":
    import atheris

    sys.path.insert(0, str(Path(__file__).parents[1]))
    target, loop = TARGETS[sys.argv.pop(1)], asyncio.new_event_loop()
    loop.set_exception_handler(lambda _, context: sys.exit(f"{context}"))
    with atheris.instrument_imports(include=["firegoat_ci", "dns"]):
        loop.run_until_complete(target(b""))
    atheris.Setup(sys.argv, lambda data: loop.run_until_complete(target(data)))
    atheris.Fuzz()
