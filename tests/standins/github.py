"""A stand-in for GitHub's REST API, which refuses what the real one refuses.

    with GitHub() as github:
        pull = github.open_pull()
        ...  # GITHUB_API_URL=github.url
        assert github.state("firegoat") == "success"

Every request is checked against GitHub's OpenAPI description, where that is at hand, and leaving the block
raises if one broke it. Lengths, pages, ETags, permissions and the secondary rate limit are enforced.
"""

import base64
import hashlib
import itertools
import json
import re
import threading
import time
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jsonschema
from support import SHARED

TOKEN = "standin-token-0123456789abcdef"
REPOSITORY = "Codertocat/Hello-World"
HEAD = "ec26c3e57ca3a959ca5aad62de7213c562f8c821"
BASE = "f95f852bd8fca8fcc58a9a2d6c842781e32a215e"
PREFIX = "/api/v3"  # as on Enterprise Server
SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


def account(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class Refused(Exception):
    def __init__(self, status, message="", headers=None):
        self.reply = status, {"message": message}, headers or {}


@dataclass
class Request:
    verb: str
    path: str  # below the repository
    query: dict
    body: dict | None
    at: float
    status: int = 0


@dataclass
class Mishap:
    verb: str
    path: str
    refusal: Refused
    times: int
    lands: bool


@cache
def _description():
    path = SHARED / "data/github/api-subset.json"
    return json.loads(path.read_text()) if path.exists() else None


def _check(request):
    description = _description()
    if not description:
        return
    for template, operations in description["paths"].items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", template.replace("matching-refs/{ref}", "matching-refs/.+"))
        if re.fullmatch(pattern, f"/repos/o/r/{request.path}") and request.verb.lower() in operations:
            operation = operations[request.verb.lower()]
            break
    else:
        raise AssertionError(f"GitHub has no {request.verb} {request.path}")
    shared = description["components"]["parameters"]
    parameters = [shared[p["$ref"].split("/")[-1]] if "$ref" in p else p for p in operation["parameters"]]
    known = {p["name"]: p["schema"] for p in parameters if p["in"] == "query"}
    for name, value in request.query.items():
        assert name in known, f"{request.path} has no parameter {name}"
        jsonschema.Draft4Validator(known[name]).validate(
            int(value) if known[name]["type"] == "integer" else value
        )
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft4Validator({**schema, "additionalProperties": False}).validate(request.body)
    else:
        assert not request.body, f"{request.verb} {request.path} takes no body"


def _permits(permissions, request):
    scopes = {
        r"deployments.*": "deployments",
        r"statuses/\w+|commits/\w+/statuses": "statuses",
        r"commits/\w+/check-runs": "checks",
        r"pulls.*|issues/.*|commits/\w+/pulls": "pull-requests",
        r"git/.*": "contents",
    }
    levels = ("read", "write") if request.verb == "GET" else ("write",)
    return all(permissions.get(s) in levels for path, s in scopes.items() if re.fullmatch(path, request.path))


class GitHub:
    def __init__(self, address="127.0.0.1", second=1.0):
        self.second = second  # scales the rate limit's minute
        self.login = "github-actions[bot]"  # whom the token belongs to
        self.denied = set()  # (verb, word in the path): what the token may not do
        self.permissions = None  # a job's `permissions`, to enforce them as for a private repository
        self.writers = {"Codertocat"}
        self.branches = {"master": BASE}
        self.pulls, self.files, self.trees, self.blobs = {}, {}, {}, {}
        self.comments, self.statuses, self.deployments, self.checks = [], [], [], []
        self.requests, self.violations = [], []
        self.on_request = lambda request: None
        self._mishaps = []
        self._ids = itertools.count(1)
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer((address, 0), _Handler)
        self._server.github = self
        self.url = f"http://{address}:{self._server.server_port}{PREFIX}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations

    # Setting the scene.

    def open_pull(self, number=2, head=HEAD, *, source=REPOSITORY, author="Codertocat", files=("README.md",)):
        self.pulls[number] = {
            "number": number,
            "state": "open",
            "user": account(author),
            "head": {"sha": head, "ref": "changes", "repo": source and {"full_name": source}},
            "base": {"sha": BASE, "ref": "master", "repo": {"full_name": REPOSITORY}},
        }
        self.files[number] = [f if isinstance(f, dict) else {"filename": f} for f in files]
        return self.pulls[number]

    def add_commit(self, sha, files):
        shas = {path: hashlib.sha1(text.encode()).hexdigest() for path, text in files.items()}
        self.trees[sha] = [{"path": path, "type": "blob", "sha": blob} for path, blob in shas.items()]
        self.blobs |= {shas[path]: text for path, text in files.items()}

    def add_comment(self, body, by, number=2):
        self.comments.append({"id": next(self._ids), "body": body, "user": account(by), "number": number})
        return self.comments[-1]

    def add_status(self, context, state, target_url=None, *, by, sha=HEAD, description=None):
        status = {"context": context, "state": state, "target_url": target_url, "description": description}
        self.statuses.insert(0, {"id": next(self._ids), **status, "creator": account(by), "sha": sha})
        return self.statuses[0]

    def add_deployment(self, environment, state, url=None, *, by, sha=HEAD, **more):
        status = {"state": state, "environment_url": url or "", "creator": account(by), **more}
        deployment = {"id": next(self._ids), "sha": sha, "environment": environment, "creator": account(by)}
        self.deployments.insert(0, {**deployment, "statuses": [status] if state else []})
        return self.deployments[0]

    def add_check(self, name, conclusion, summary=None, *, app, sha=HEAD):
        check = {"name": name, "conclusion": conclusion, "output": {"summary": summary}, "app": {"slug": app}}
        self.checks.insert(0, {"id": next(self._ids), "head_sha": sha, **check})

    def fail(self, verb, path, status, message="", headers=None, *, times=1, lands=False):
        """With `lands`, the write happens and only its reply is lost."""
        self._mishaps.append(Mishap(verb, path, Refused(status, message, headers), times, lands))

    # Reading it.

    def status(self, context, sha=HEAD):
        found = (s for s in self.statuses if s["sha"] == sha and s["context"].lower() == context.lower())
        return next(found, None)

    def state(self, context, sha=HEAD):
        return (self.status(context, sha) or {}).get("state")

    def states(self, sha=HEAD):
        return {s["context"]: s["state"] for s in reversed(self.statuses) if s["sha"] == sha}

    @property
    def comment(self):
        """The body of the token's one comment."""
        [own] = [comment["body"] for comment in self.comments if comment["user"]["login"] == self.login]
        return own

    @property
    def writes(self):
        return [request for request in self.requests if request.verb != "GET"]

    # Answering.

    def answer(self, verb, url, headers, body):
        parts = urlsplit(url)
        path = parts.path.removeprefix(f"{PREFIX}/repos/{REPOSITORY}/")
        request = Request(verb, path, dict(parse_qsl(parts.query)), body, time.monotonic())
        with self._lock:
            self.requests.append(request)
            try:
                _check(request)
                self.on_request(request)
                status, data, extra = self._admit(request, headers)
            except Refused as refused:
                status, data, extra = refused.reply
            except Exception as error:
                self.violations.append(repr(error))
                status, data, extra = 400, {"message": repr(error)}, {}
            content = b"" if data is None else json.dumps(data).encode()
            if verb == "GET" and status == 200:
                extra["ETag"] = f'"{hashlib.sha1(content).hexdigest()}"'
                if headers.get("If-None-Match") == extra["ETag"]:
                    status, content = 304, b""
            request.status = status
        return status, content, extra

    def _admit(self, request, headers):
        if headers.get("Authorization") not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            raise Refused(401, "Bad credentials")
        if any(verb == request.verb and word in request.path for verb, word in self.denied):
            raise Refused(403, "Resource not accessible by integration")
        if self.permissions is not None and not _permits(self.permissions, request):
            raise Refused(403, "Resource not accessible by integration")
        if request.verb != "GET" and sum(r.at > request.at - 60 * self.second for r in self.writes) > 80:
            raise Refused(403, SECONDARY, {"Retry-After": "60"})
        for mishap in self._mishaps:
            if mishap.times and mishap.verb == request.verb and mishap.path in request.path:
                mishap.times -= 1
                if mishap.lands:
                    self._write(request)
                raise mishap.refusal
        return self._read(request) if request.verb == "GET" else (*self._write(request), {})

    def _read(self, request):
        match request.path.split("/"):
            case ["pulls"]:
                return self._page(request, [p for p in self.pulls.values() if p["state"] == "open"])
            case ["pulls", number] if int(number) in self.pulls:
                return 200, self.pulls[int(number)], {}
            case ["pulls", number, "files"]:
                return self._page(request, self.files[int(number)][:3000])
            case ["commits", sha, "pulls"]:
                own = [p for p in self.pulls.values() if p["head"]["repo"] == p["base"]["repo"]]
                return self._page(request, [p for p in own if sha in (p["head"]["sha"], *p.get("older", ()))])
            case ["commits", sha, "statuses"]:
                return self._page(request, [s for s in self.statuses if s["sha"] == sha])
            case ["commits", sha, "check-runs"]:
                status, checks, headers = self._page(
                    request, [c for c in self.checks if c["head_sha"] == sha]
                )
                return status, {"total_count": len(checks), "check_runs": checks}, headers
            case ["deployments"]:
                chosen = [d for d in self.deployments if d["sha"] == request.query.get("sha", d["sha"])]
                return self._page(request, [{k: v for k, v in d.items() if k != "statuses"} for d in chosen])
            case ["deployments", number, "statuses"]:
                return self._page(
                    request, next(d for d in self.deployments if d["id"] == int(number))["statuses"]
                )
            case ["issues", number, "comments"]:
                return self._page(request, [c for c in self.comments if c["number"] == int(number)])
            case ["collaborators", login, "permission"]:
                return 200, {"permission": "write" if login in self.writers else "read"}, {}
            case ["git", "matching-refs", "heads", ""]:
                return (
                    200,
                    [{"ref": f"refs/heads/{b}", "object": {"sha": s}} for b, s in self.branches.items()],
                    {},
                )
            case ["git", "trees", sha] if sha in self.trees:
                entries = [e for e in self.trees[sha] if "recursive" in request.query or "/" not in e["path"]]
                return 200, {"tree": entries, "truncated": False}, {}
            case ["git", "blobs", sha]:
                return 200, {"content": base64.encodebytes(self.blobs[sha].encode()).decode()}, {}
        raise Refused(404, "Not Found")

    def _page(self, request, items):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        following = (
            f"{self.url}/repos/{REPOSITORY}/{request.path}?{urlencode({**request.query, 'page': page + 1})}"
        )
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return 200, items[(page - 1) * size : page * size], headers

    def _write(self, request):
        body = request.body or {}
        if len(body.get("body", "")) > 65_536:
            raise Refused(422, "Body is too long (maximum is 65536 characters)")
        match request.verb, *request.path.split("/"):
            case "POST", "statuses", sha if re.fullmatch("[0-9a-f]{40}", sha):
                text = body.get("description") or ""
                if len(text) > 140 or max(map(ord, text), default=0) > 0xFFFF:
                    raise Refused(422, "Validation Failed: description")
                return 201, self.add_status(**body, by=self.login, sha=sha)
            case "POST", "issues", number, "comments" if int(number) in self.pulls:
                return 201, self.add_comment(body["body"], self.login, int(number))
            case verb, "issues", "comments", number:
                for comment in (comment for comment in self.comments if comment["id"] == int(number)):
                    if verb == "DELETE":
                        self.comments.remove(comment)
                        return 204, None
                    comment["body"] = body["body"]
                    return 200, comment
        raise Refused(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, content, headers = self.server.github.answer(self.command, self.path, self.headers, body)
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *arguments):
        pass
