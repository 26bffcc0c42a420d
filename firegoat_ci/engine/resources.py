"""What a run's rollouts share. Gathering it finds every fault that can be found before anything is spent."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from firegoat_ci.agents.registry import harness
from firegoat_ci.definitions.plan import BrowserCheck, Lane, Plan, RunCheck
from firegoat_ci.engine.options import Listener, Observer, RunOptions
from firegoat_ci.errors import DefinitionError, Fault, FiregoatError, Problem, UsageError
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.gateway.handler import Handler
from firegoat_ci.judge.grading import needs_model
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import Models
from firegoat_ci.models.prices import has_price
from firegoat_ci.models.providers import provider_of
from firegoat_ci.redaction import Redactor
from firegoat_ci.sandbox.choose import Backend, Image, open_backend
from firegoat_ci.sandbox.protocol import SharedFolder

if TYPE_CHECKING:
    from firegoat_ci.worlds.world import World


@dataclass
class Resources:
    plan: Plan
    backend: Backend
    gateway: Gateway
    models: Models
    budget: Budget
    redactor: Redactor
    observers: Sequence[Observer]
    hurried: bool  # see `RunOptions`
    product_handlers: list[Handler] = field(default_factory=list)  # the url-map and the packages
    package_names: list[str] = field(default_factory=list)
    images: dict[Image, str | None] = field(default_factory=dict)
    shared: dict[str, Sequence[SharedFolder]] = field(default_factory=dict)  # by lane
    worlds: dict[Path, "World"] = field(default_factory=dict)


@asynccontextmanager
async def gather_resources(
    plan: Plan,
    options: RunOptions,
    run_id: str,
    budget: Budget,
    environ: Mapping[str, str],
    observers: Sequence[Observer],
    listener: Listener,
) -> AsyncIterator[Resources]:
    async with AsyncExitStack() as stack:
        models = Models(environ)
        stack.push_async_callback(models.close)
        require_models(plan, models)
        if any(map(_uses_judge_model, plan.lanes)):
            models.warm()
        gateway = Gateway(plan.network, untrusted=options.untrusted)
        stack.push_async_callback(gateway.close)
        images = {lane.image for lane in plan.lanes}
        checks = (check for lane in plan.lanes for check in lane.checks if isinstance(check, RunCheck))
        images |= {check.apart.image for check in checks if check.apart}
        async with said_if_slow(listener, "Preparing the sandbox's image. The first time takes a minute."):
            backend = await open_backend(options.sandbox, run_id, images)
            stack.push_async_callback(backend.close)
            redactor = Redactor({**plan.secrets, **models.secrets}, plan.redact)
            resources = Resources(
                plan, backend, gateway, models, budget, redactor, observers, options.hurried
            )
            resources.images = {image: await backend.image(image) for image in images}
        await _add_product(resources)
        _add_worlds(resources)
        async with said_if_slow(listener, "Fetching the agent's binary, which is kept for later runs."):
            for lane in plan.lanes:
                resources.shared[lane.id] = await harness(lane.agent.harness).prepare(
                    lane.agent, backend.machine
                )
        try:
            yield resources
        except Fault as fault:
            raise FiregoatError(redactor.text(fault.reason)) from fault


def _uses_judge_model(lane: Lane) -> bool:
    """The judge's model also plays the user, and words a competitor's task."""
    can_ask = lane.agent.harness != "command" or bool(lane.agent.resume)
    return needs_model(lane.checks) or can_ask or bool(lane.competitor and lane.competitor.rewrite)


def require_models(plan: Plan, models: Models) -> None:
    """Raises for a missing key, price or browser."""
    capped = {lane.agent.model for lane in plan.lanes if lane.max_cost_usd is not None}
    used = {lane.agent.model for lane in plan.lanes if lane.agent.model}
    if any(map(_uses_judge_model, plan.lanes)):
        used.add(plan.judge_model)
    problems = []
    for provider in sorted({provider_of(model) for model in used}):
        try:
            models.endpoint(provider)
        except UsageError as error:
            problems.append(str(error))
    for model in sorted(used):
        if (plan.budget_usd is not None or model in capped) and not has_price(model):
            problems.append(
                f"The price of {model} is not known, so no budget could be enforced. Check the name, "
                "or set `budget: none` and no `max-cost`."
            )
    if any(isinstance(check, BrowserCheck) for lane in plan.lanes for check in lane.checks):
        from firegoat_ci.judge.browser import require_browser

        require_browser()
    if problems:
        raise DefinitionError([Problem(problem) for problem in problems])


async def _add_product(resources: Resources) -> None:
    plan = resources.plan
    if targets := {host: target for host, target in plan.url_map.items() if target.url or target.directory}:
        from firegoat_ci.urlmap.handler import UrlMap
        from firegoat_ci.urlmap.preflight import preflight

        url_map = UrlMap(targets, plan.values)
        try:
            await preflight(url_map, resources.gateway)
        except FiregoatError as error:
            error.args = (resources.redactor.text(str(error)),)
            raise
        resources.product_handlers.append(url_map)
    if plan.packages:
        from firegoat_ci.packages.handler import Packages

        packages = Packages(plan.packages)
        resources.product_handlers.append(packages)
        resources.package_names = list(packages.names)
        known = {*plan.url_map, *packages.names}
        if unknown := sorted({name for lane in plan.lanes for name in lane.must_reach} - known):
            raise UsageError(
                f"`must-reach` names {', '.join(unknown)}, but `packages` holds {', '.join(packages.names)}."
            )


def _add_worlds(resources: Resources) -> None:
    for lane in resources.plan.lanes:
        if lane.world:
            from firegoat_ci.worlds.world import World

            if lane.world.path not in resources.worlds:
                resources.worlds[lane.world.path] = World.load(lane.world.path)
            resources.worlds[lane.world.path].require(lane.checks)


@asynccontextmanager
async def said_if_slow(listener: Listener, message: str) -> AsyncIterator[None]:
    notice = asyncio.get_running_loop().call_later(2, listener.status, message)
    try:
        yield
    finally:
        notice.cancel()
