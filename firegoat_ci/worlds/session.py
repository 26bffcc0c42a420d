"""One rollout's view of a world."""

import mimetypes
from collections import Counter
from typing import TYPE_CHECKING, Any

from multidict import CIMultiDict

from firegoat_ci.definitions.plan import WorldCheck
from firegoat_ci.gateway.handler import Onward, Request, Response
from firegoat_ci.records.rollout import CheckResult
from firegoat_ci.worlds import echo, mcp
from firegoat_ci.worlds.checks import decide
from firegoat_ci.worlds.collection import Resource
from firegoat_ci.worlds.guards import Lock, Trap
from firegoat_ci.worlds.miss import miss
from firegoat_ci.worlds.pattern import Incoming, fill
from firegoat_ci.worlds.recording import MAX_REQUEST_BODY, call_of, read_request
from firegoat_ci.worlds.replay import Progress
from firegoat_ci.worlds.replies import Refusal, json_reply
from firegoat_ci.worlds.spec import Answer, Fault
from firegoat_ci.worlds.store import inside
from firegoat_ci.worlds.table import Table
from firegoat_ci.worlds.validation import body_of, validate

if TYPE_CHECKING:
    from firegoat_ci.worlds.world import World


class WorldSession:
    """A handler that never calls `onward`."""

    def __init__(self, world: "World") -> None:
        spec, pattern = world.spec, world.pattern
        self.mcp_servers = {"world": {"type": "http", "url": mcp.URL}} if spec.tools else {}
        self._world = world
        self._tables: dict[str, Table] = {}
        self._tables.update({name: Table(name, it, self._tables) for name, it in spec.collections.items()})
        in_query = {rule.query for rule in spec.auth if rule.query}
        self._resources = [
            Resource(table, world.paths[name], in_query) for name, table in self._tables.items()
        ]
        self._locks = [Lock(rule, pattern(rule.request), [*map(pattern, rule.except_)]) for rule in spec.auth]
        self._traps = [Trap(rule, pattern(rule.request)) for rule in spec.faults]
        self._asked: Counter[tuple[int, str]] = Counter()  # by route and path
        self._progress = Progress()
        # Tools are the world's own, so they need no key.
        self._tools = mcp.ToolServer(spec, self._with_faults)

    def claims(self, host: str) -> bool:
        return self._world.claims(host)

    def check(self, check: WorldCheck) -> CheckResult:
        return decide(check, self._world.spec, self._tables)

    async def handle(self, request: Request, onward: Onward) -> Response:
        call = call_of(request.method, *await read_request(request, MAX_REQUEST_BODY))
        await self._world.replay.index_for(call)
        try:
            response = self._answer(Incoming(call))
        except Refusal as refusal:
            response = refusal.response
        response.route = "world"
        return response

    def _answer(self, request: Incoming) -> Response:
        if request.host == mcp.HOST:
            return self._tools.answer(request)
        for address, name in self._world.spec.pages.items() if request.method in ("GET", "HEAD") else ():
            if self._world.pattern(address).match(request) is not None:
                return self._written(Answer(file=name), {})
        for lock in self._locks if request.host in self._world.hosts else ():
            lock.check(request, self._tables)
        return self._with_faults(request)

    def _with_faults(self, request: Incoming) -> Response:
        if self._world.openapi:
            self._world.openapi.check(request)
        for trap in self._traps:
            if not trap.rule.lose_reply and trap.springs(request):
                return self._fault(trap.rule)
        response = self._route(request) or self._from_collection(request) or self._recorded(request)
        for trap in self._traps if response.status < 400 else ():
            if trap.rule.lose_reply and trap.springs(request):
                return self._fault(trap.rule)
        return response

    def _route(self, request: Incoming) -> Response | None:
        for index, route in enumerate(self._world.spec.routes):
            if (in_path := self._world.pattern(route.request).match(request)) is None:
                continue
            body = request.call.get("json", request.call.get("form"))
            if route.schema_ is not None:
                validate(body := body_of(request, route.schema_), route.schema_, "the body")
            if replies := [route.reply] if route.reply else route.replies:
                turn = 0
                if len(replies) > 1:
                    turn = min(self._asked[index, request.path], len(replies) - 1)
                    self._asked[index, request.path] += 1
                values = {f"body.{name}": it for name, it in body.items()} if isinstance(body, dict) else {}
                values |= {f"query.{name}": it for name, it in request.query.items()}
                return self._written(replies[turn], values | in_path)
        return None

    def _from_collection(self, request: Incoming) -> Response | None:
        return next(filter(None, (resource.answer(request) for resource in self._resources)), None)

    def _recorded(self, request: Incoming) -> Response:
        world = self._world
        if found := world.replay.find(request.call, self._progress):
            return echo.answer(*found, world.folder)
        return miss(request.call, world.replay, world.own_endpoints)

    def _fault(self, rule: Fault) -> Response:
        if rule.json_ is None and rule.text is None and rule.file is None:
            kind, message = "unavailable", "The service failed to answer."
            if rule.status == 429:
                kind, message = "rate_limited", "Too many requests."
            response = Refusal(rule.status, kind, message, rule.headers).response
        else:
            response = self._written(rule, {})
        if rule.retry_after:
            response.headers["Retry-After"] = str(rule.retry_after)
        return response

    def _written(self, answer: Answer, values: dict[str, Any]) -> Response:
        # What came from the request must not be able to end a header.
        headers = {name: " ".join(str(fill(value, values)).split()) for name, value in answer.headers.items()}
        if answer.json_ is not None:
            return json_reply(answer.status, fill(answer.json_, values), headers)
        response = Response(answer.status, headers=CIMultiDict(headers))
        if answer.file:
            response.body = inside(self._world.folder, answer.file).read_bytes()
        else:
            response.body = str(fill(answer.text or "", values)).encode()
        media_type = mimetypes.guess_type(answer.file or "")[0] or "text/plain"
        response.headers.setdefault(
            "Content-Type", media_type + "; charset=utf-8" * media_type.startswith("text/")
        )
        return response
