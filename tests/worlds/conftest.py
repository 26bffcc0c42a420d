import json
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

import pytest
from click.testing import CliRunner
from multidict import CIMultiDict

from firegoat_ci.cli.main import main
from firegoat_ci.gateway.handler import Request
from firegoat_ci.worlds.world import World


@dataclass
class Caller:
    """One rollout's client, straight on the handler."""

    session: object

    async def __call__(self, line, body=None, *, form=None, **headers):
        method, url = line.split(" ", 1)
        parts = urlsplit(url if "://" in url else f"https://api.acme.test{url}")
        sent = CIMultiDict({name.replace("_", "-"): value for name, value in headers.items()})
        if form is not None:
            body = urlencode(form, doseq=True).encode()
            sent.setdefault("Content-Type", "application/x-www-form-urlencoded")
        elif body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
            sent.setdefault("Content-Type", "application/json")
        port = parts.port or (443 if parts.scheme == "https" else 80)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        request = Request(method, parts.scheme, parts.hostname, port, target, headers=sent, body=body or b"")
        response = await self.session.handle(request, None)  # nothing may go onward
        assert response.route == "world"
        is_json = "json" in response.headers.get("content-type", "") and response.body
        response.json = json.loads(response.body) if is_json else None
        return response


class Project:
    def __init__(self, root):
        self.root = root
        self.folder = root / "worlds/acme"

    def cli(self, *args):
        config = ["--config", str(self.root / "firegoat-ci.yml")]
        return CliRunner().invoke(main, ["world", *map(str, args), *config], catch_exceptions=False)

    @staticmethod
    def entry(line, body=None, reply=None, status=200, sent=None, received=None):
        method, url = line.split(" ", 1)

        def content(value):
            if isinstance(value, str):
                return {"text": value, "size": len(value)}
            return {"mimeType": "application/json", "text": json.dumps(value)}

        def listed(headers):
            return [{"name": name, "value": value} for name, value in (headers or {}).items()]

        url = url if "://" in url else f"https://api.acme.test{url}"
        request = {"method": method, "url": url, "headers": listed(sent)}
        if body is not None:
            request["postData"] = content(body)
        response = {"status": status, "headers": listed(received), "content": content(reply or "")}
        return {"request": request, "response": response}

    def har(self, *entries):
        path = self.root / "session.har"
        path.write_text(json.dumps({"log": {"entries": entries}}))
        return path

    def imports(self, *entries, flags=()):
        result = self.cli("import", "acme", self.har(*entries), *flags)
        assert result.exit_code == 0, result.output
        return result.output

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def stored(self):
        return b"".join(path.read_bytes() for path in sorted(self.folder.rglob("*")) if path.is_file())

    def rollout(self, world=None):
        return Caller((world or World.load(self.folder)).session())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
