"""The state of one rollout while it runs: its network, its meters, its secrets and its sandboxes."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from firegoat_ci.agents.registry import harness
from firegoat_ci.definitions.plan import Apart, Lane, RequestCheck
from firegoat_ci.engine.resources import Resources
from firegoat_ci.gateway.gateway import Session
from firegoat_ci.gateway.handler import Handler
from firegoat_ci.judge.evidence import Judge
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.records.trace import Trace
from firegoat_ci.sandbox.protocol import Spec
from firegoat_ci.sandbox.supervised import SupervisedSandbox
from firegoat_ci.text import one_line

if TYPE_CHECKING:
    from firegoat_ci.models.proxy import ModelProxy

_MAX_WARNINGS = 10


class Attempt:
    def __init__(self, resources: Resources, lane: Lane, rollout: Rollout) -> None:
        self.resources = resources
        self.lane = lane
        self.rollout = rollout
        self.trace = Trace(harness=lane.agent.harness, model=lane.agent.model)
        self.artifacts = Artifacts(self.trace)
        self.redactor = resources.redactor
        self.env = resources.plan.values(lane.env)
        self.agent_meter = resources.budget.meter(lane.max_cost_usd)
        self.judge_meter = resources.budget.meter()
        self.world = resources.worlds[lane.world.path].session() if lane.world else None
        self.proxy: ModelProxy | None = None
        if lane.agent.model and harness(lane.agent.harness).CALLS_FROM_SANDBOX:
            from firegoat_ci.models import proxy

            self.proxy = proxy.ModelProxy(lane.agent.model, resources.models, self.agent_meter)
        self._sessions: list[Session] = []
        self._sandboxes: list[SupervisedSandbox] = []
        self._wrecked: set[SupervisedSandbox] = set()
        self._sealed: Artifacts | None = None
        self.session = self.open_session()

    @property
    def judge(self) -> Judge:
        return Judge(self.resources.models, self.resources.plan.judge_model, self.judge_meter, self.redactor)

    def add_secrets(self, secrets: Mapping[str, str]) -> None:
        self.env |= secrets
        self.redactor = self.redactor.with_secrets(secrets)
        for observer in self.resources.observers:
            observer.hide(secrets)

    def open_session(self) -> Session:
        handlers: list[Handler | None] = [self.proxy, *self.resources.observers]
        if not self.lane.competitor:
            handlers += self.resources.product_handlers
        handlers.append(self.world)
        watched = [check.host for check in self.lane.checks if isinstance(check, RequestCheck)]
        session = self.resources.gateway.session(
            [handler for handler in handlers if handler],
            read=lambda host: any(fnmatchcase(host, pattern) for pattern in watched),
            sealed=bool(self.world),
        )
        session.phase = "setup"
        self._sessions.append(session)
        return session

    async def start_sandbox(
        self, snapshot: str | None = None, session: Session | None = None, apart: Apart | None = None
    ) -> SupervisedSandbox:
        resources, lane = self.resources, self.lane
        place = apart or lane
        spec = Spec(
            image=snapshot or resources.images[place.image],
            workdir=place.workdir,
            limits=place.limits,
            shared=resources.shared[lane.id],
            trust=resources.gateway.trust,
            # Late-bound: `before-each` adds secrets after the sandbox has started.
            redact=lambda text: self.redactor.text(text),
        )
        self._sandboxes.append(sandbox := await resources.backend.start(spec, session or self.session))
        return sandbox

    async def rule_out_engine(self, sandbox: SupervisedSandbox) -> None:
        """Raises `Fault` if the sandbox has died, and not of what ran in it."""
        if sandbox.vanished and sandbox not in self._wrecked:
            await self.resources.backend.check(sandbox)
            self._wrecked.add(sandbox)

    def evidence(self) -> Artifacts:
        """The artifacts, redacted. What happens in the sandbox after the first call is not in them."""
        if not self._sealed:
            log = list(self.session.log)
            _note_traffic(self.rollout, log)
            self._sealed = self.redactor.artifacts(replace(self.artifacts, network=log))
        return self._sealed

    async def close(self) -> None:
        if self.proxy:
            self.proxy.revoke()
        for sandbox in self._sandboxes:
            self.rollout.warnings += sandbox.breaches
            await sandbox.close()
        for session in self._sessions:
            await session.close()

    def record(self) -> tuple[Rollout, Artifacts]:
        artifacts, rollout = self.evidence(), self.rollout
        rollout.agent_usage, rollout.judge_usage = self.agent_meter.usage, self.judge_meter.usage
        warnings = (one_line(self.redactor.text(warning), 400) for warning in rollout.warnings)
        rollout.warnings = list(dict.fromkeys(warnings))[:_MAX_WARNINGS]
        return self.redactor.rollout(rollout), artifacts


def _note_traffic(rollout: Rollout, log: list[Exchange]) -> None:
    own = [exchange for exchange in log if exchange.phase == "agent"]
    rollout.reached = sorted({exchange.reached for exchange in own if exchange.reached})
    rollout.reached_in_setup = sorted({x.reached for x in log if x.reached and x.phase == "setup"})
    rollout.world_requests = sum(exchange.route == "world" for exchange in own)
    rollout.world_misses = sum(exchange.missed for exchange in own)
    rollout.warnings += [
        exchange.error if exchange.error.startswith(exchange.host) else f"{exchange.host}: {exchange.error}"
        for exchange in log
        if exchange.error and (exchange.route in ("blocked", "preview") or "TLS" in exchange.error)
    ]
