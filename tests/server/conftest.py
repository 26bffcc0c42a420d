import threading

import pytest
import yaml
from projects import scripted
from server.servers import Server
from standins.anthropic import ModelServer, answer, bash, steps
from standins.judge import judging, seeing
from standins.sites import Site

ADVICE = {"title": "Show how to print the id", "detail": "The quickstart stops before `send`.", "turns": [2]}
_AGENT = judging(seeing("sent msg_", recommendations=[ADVICE]), steps(bash("echo sent msg_1"), "Done."))


def _model(body):
    schema = ((body.get("output_config") or {}).get("format") or {}).get("schema") or {}
    if "end_goal" in schema.get("properties", {}):
        return answer({"task": "Send a message with Rival.", "end_goal": "A message was sent."})
    return _AGENT(body)


class Preview(Site):
    """Answers `/hold` only while `open` is set, which keeps a run in progress."""

    def __init__(self):
        super().__init__(self._answer)
        self.open, self.headers = threading.Event(), []
        self.address = f"127.0.0.1:{self.server_port}"
        self.target = f"http://{self.address}"

    def _answer(self, visit):
        self.headers.append(str(visit.headers))
        if visit.path.endswith("/hold"):
            self.open.wait(120)
        visit.reply("the preview's page")


@pytest.fixture(scope="session")
def preview():
    with Preview() as site:
        yield site
        site.open.set()


@pytest.fixture(scope="session")
def server(tmp_path_factory, quick_backend_name, preview):
    folder = tmp_path_factory.mktemp("server")
    target = {"url": f"{preview.target}/own", "headers": {"x-bypass": {"env": "BYPASS"}}}
    docs = scripted("curl -sf https://docs.acme.com/", scenarios={"bare": {"persona": ""}}, rollouts=2)
    url_map = {"docs.acme.com": target, "app.acme.com": {"deployment": "Preview"}}
    definitions = {"url-map": url_map, "prompts": {"docs": docs}}
    (folder / "firegoat-ci.yml").write_text(yaml.safe_dump(definitions))
    with ModelServer(_model) as model:
        options = ("--sandbox", quick_backend_name, "--allow-target", preview.address)
        with Server(folder, *options, env={**model.env, "BYPASS": "bypass-canary-51d0"}) as started:
            yield started


@pytest.fixture
def api(server):
    """A fresh organisation's."""
    with server.new_org() as client:
        yield client


@pytest.fixture(scope="session")
def paused(tmp_path_factory):
    """Queues, and runs nothing."""
    with Server(tmp_path_factory.mktemp("paused"), "--concurrency", 0) as started:
        yield started
