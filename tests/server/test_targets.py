import pytest
from server.servers import Server, scripted
from standins.sites import Site

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.server.refusals import Refusal
from firegoat_ci.server.targets import refuse_if_private


@pytest.mark.parametrize("address", ["10.0.0.1", "192.168.1.1", "169.254.169.254", "[fd00::1]", "2852039166"])
def test_private_addresses_are_refused_as_written(address):
    with pytest.raises(Refusal, match="--allow-target"):
        refuse_if_private(f"http://{address}/", NetworkPolicy())


def test_a_target_is_vetted_again_when_it_is_dialled(tmp_path, quick_backend_name):
    server = Server(tmp_path, "--sandbox", quick_backend_name)
    with Site() as site:
        server.start("--concurrency", 0, "--allow-target", f"localhost:{site.server_port}")
        try:
            prompt = server.api.create(scripted(status="archived"))
            request = {"urlMap": {"docs.acme.com": f" http://LocalHost:{site.server_port}/ "}}
            queued = server.api.ok("POST", f"/prompts/{prompt['id']}/run", request)
        finally:
            server.stop()
        with server:
            assert "this target may not use" in server.api.ended(queued)["failureReason"]
        assert not site.requests
