import asyncio
import socket
from contextlib import suppress

import pytest
from standins.sites import Site

from firegoat_ci.definitions.plan import NetworkPolicy, Target
from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.server.targets import Destination, VettingLoop
from firegoat_ci.urlmap.handler import UrlMap
from firegoat_ci.urlmap.preflight import preflight


@pytest.mark.parametrize("address", ["10.0.0.1", "192.168.1.1", "169.254.169.254", "[fd00::1]", "2852039166"])
def test_private_addresses_are_refused_as_written(address):
    with pytest.raises(UsageError, match="--allow-target"):
        Destination(f"http://{address}/", ()).vet_as_written()


class ScriptedDns(VettingLoop):
    def __init__(self, *answers):
        super().__init__()
        self.answers = list(answers)

    async def look_up(self, host, port, **hints):
        address = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port or 0))]


@pytest.mark.parametrize(
    ("allowed", "answers", "is_reached"),
    [
        ("127.0.0.1", ["127.0.0.1"], True),
        ("192.0.2.1", ["127.0.0.1"], False),
        ("192.0.2.1", ["192.0.2.1", "127.0.0.1"], False),
    ],
)
def test_a_name_is_vetted_when_it_is_dialled(allowed, answers, is_reached):
    """The first answer is only ever checked. What is dialled, if anything, is the test's own site."""
    visits, loop = [], ScriptedDns(*answers)
    with Site(lambda visit: (visits.append(visit.path), visit.reply("ok"))) as site:
        url, port = f"http://Preview.test:{site.server_port}", site.server_port

        async def visit():
            gateway = Gateway(NetworkPolicy())
            with suppress(FiregoatError):
                async with loop.vetting([Destination(url, [f"{allowed}:{port}", f"192.0.2.1:{port}"])]):
                    await preflight(UrlMap({"docs.acme.com": Target(url=url)}, dict), gateway)
            await gateway.close()

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(visit())
    assert bool(visits) == is_reached
