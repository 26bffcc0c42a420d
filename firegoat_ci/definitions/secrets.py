"""Reads the secrets that a plan needs, and no others."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from firegoat_ci.definitions.harnesses import is_openai
from firegoat_ci.definitions.plan import Env, Lane, Plan, RequestCheck, RunCheck, Secret
from firegoat_ci.errors import Problem
from firegoat_ci.redaction import DISTINCTIVE_LENGTH


def read_secrets(
    plan: Plan, environ: Mapping[str, str], pull_request: bool, problems: list[Problem]
) -> dict[str, str]:
    users = {name: f"the lane {lane.id}" for lane in reversed(plan.lanes) for name in _lane_secrets(lane)}
    for name in _model_keys(plan) & users.keys():
        problems.append(
            Problem(
                f"{name} is this run's model key, which never enters a sandbox. If {users[name]} needs a key "
                f"for your product's own calls, write `{name}: {{env: OTHER_NAME}}`."
            )
        )
    for host, target in plan.url_map.items() if plan.lanes else ():
        for name in _names(target.headers):
            # Off a pull request a `deployment` may never be found, and then its headers are never sent.
            if pull_request or not target.deployment or environ.get(name, "").strip():
                users.setdefault(name, f"the url-map's {host}")
                if re.search(r"[\r\n]", environ.get(name, "").strip()):
                    problems.append(
                        Problem(f"{name} holds a line break, so it cannot be a header of {host}.")
                    )
    secrets = {name: environ[name] for name in users if environ.get(name, "").strip()}
    for name in sorted(users.keys() - secrets.keys()):
        state = "empty" if name in environ else "not set"
        problems.append(
            Problem(
                f"{name} is {state}, and {users[name]} needs it. Export it, or add it to the step's `env`."
            )
        )
    problems += _hidden_evidence(plan, secrets)
    return secrets


def _names(env: Env | None) -> list[str]:
    return [value.name for value in (env or {}).values() if isinstance(value, Secret)]


def _lane_secrets(lane: Lane) -> list[str]:
    hooks = [hook.env for hook in (lane.before_each, lane.after_each) if hook]
    checks = [check.env for check in lane.checks if isinstance(check, RunCheck)]
    return [name for env in (lane.env, *hooks, *checks) for name in _names(env)]


def _model_keys(plan: Plan) -> set[str]:
    models = {lane.agent.model for lane in plan.lanes if lane.agent.model}
    if any(check.kind in ("judge", "browser") for lane in plan.lanes for check in lane.checks):
        models.add(plan.judge_model)
    return {"OPENAI_API_KEY" if is_openai(model) else "ANTHROPIC_API_KEY" for model in models}


def _hidden_evidence(plan: Plan, secrets: Mapping[str, str]) -> Iterator[Problem]:
    """A `request` check reads the redacted log, where it could never see a host or path that is a secret."""
    checks = {check for lane in plan.lanes for check in lane.checks if isinstance(check, RequestCheck)}
    for name, padded in secrets.items():
        value = padded.strip()
        for check in checks if len(value) >= DISTINCTIVE_LENGTH else ():
            if (
                value in check.host
                or value in check.path
                or (check.host != "*" and fnmatchcase(value, check.host))
            ):
                yield Problem(
                    f"The check {check.slug} matches on the value of {name}, "
                    "which is hidden from the network log. "
                    f"If it is no secret, give it as plain text in `env`; if it is, put * in its place."
                )
