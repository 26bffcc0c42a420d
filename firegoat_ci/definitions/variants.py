"""A prompt, its scenarios and its competitors, each checked as a whole."""

from collections.abc import Iterator
from dataclasses import replace

from firegoat_ci.definitions import templates
from firegoat_ci.definitions.harnesses import agent_fault, label
from firegoat_ci.definitions.model import Place, Variant
from firegoat_ci.definitions.overlay import Overlay
from firegoat_ci.definitions.plan import Competitor, RunCheck
from firegoat_ci.definitions.schema import CompetitorKeys, PromptKeys, ScenarioKeys
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.records.rollout import END_GOAL


def variants_of(
    prompt_id: str, keys: PromptKeys, place: Place, defaults: tuple[Variant, PromptKeys], overlay: Overlay
) -> Iterator[Variant]:
    under, default_keys = defaults
    prompt = overlay.apply(under, keys, place, merge=True)
    prompt = replace(prompt, prompt=prompt_id, name=prompt.name or prompt_id, gate=keys.gate)
    whole = not place.damaged and not under.place.damaged
    for key, value in {"prompt": prompt.task, "end-goal": prompt.end_goal}.items():
        if whole and not value:
            place.report(f"The key '{key}' is missing. Every prompt has a `prompt` and an `end-goal`.")
    family = [prompt]
    source, at = (keys, place) if "scenarios" in keys.model_fields_set else (default_keys, under.place)
    for name, scenario in (source.scenarios or {}).items():
        family.append(_scenario(prompt, name, scenario or ScenarioKeys(), at / "scenarios" / name, overlay))
    source, at = (keys, place) if "competitors" in keys.model_fields_set else (default_keys, under.place)
    for name, competitor in (source.competitors or {}).items():
        family.append(_competitor(prompt, name, competitor, at / "competitors" / name, overlay))
    if whole:
        _check_agents(prompt)
        used = templates.names_in(*(variant.setup for variant in family))
        for name in set(keys.shell_variables or ()).difference(used):
            prompt.at("shell-variables").report(f"`setup` has no {{{{{name}}}}}.{did_you_mean(name, used)}")
    for variant in family:
        _check(variant, whole)
        yield variant


def _scenario(prompt: Variant, name: str, keys: ScenarioKeys, place: Place, overlay: Overlay) -> Variant:
    for key, text in {"prompt": keys.prompt, "setup": keys.setup}.items():
        for variable in templates.names_in(text)[:1]:
            (place / key).report(
                "A scenario's own text may hold no variables. Write the value, "
                f"or \\{{{{{variable}}}}} for the braces."
            )
    scenario = overlay.apply(prompt, keys, place, merge=False)
    if prompt.end_goal and not scenario.end_goal:
        scenario.at("end-goal").report("An end goal cannot be turned off. Remove the key to inherit it.")
    return replace(scenario, scenario=name, name=f"{prompt.name} / {name}")


def _competitor(prompt: Variant, name: str, keys: CompetitorKeys, place: Place, overlay: Overlay) -> Variant:
    goal = prompt.end_goal
    about_our_product = goal and (
        goal.kind in ("request", "tool", "world") or (isinstance(goal, RunCheck) and goal.env)
    )
    if about_our_product and not keys.end_goal and not place.damaged:
        place.report(
            "The prompt's end goal is a check of your own product. Give this competitor an `end-goal`."
        )
    bare = replace(
        prompt,
        name=f"{prompt.name} ~ {name}",
        competitor=Competitor(name, keys.url, rewrite=keys.prompt is None),
        agents=tuple(replace(agent, mcp_servers={}, skills=()) for agent in prompt.agents),
        env={},
        setup=None,
        checks={},
        before_each=None,
        after_each=None,
        world=None,
        world_pin=None,
        must_reach=(),
    )
    competitor = overlay.apply(bare, keys, place, merge=False)
    return replace(competitor, end_goal=competitor.end_goal or goal)


def _check_agents(prompt: Variant) -> None:
    labels = [label(agent).lower() for agent in prompt.agents]
    if len(set(labels)) < len(labels):
        prompt.at("agent").report(
            "Two agents have the same harness and model, so their lanes would share an id."
        )
    for fault in filter(None, map(agent_fault, prompt.agents)):
        prompt.at("agent").report(fault)


def _check(variant: Variant, whole: bool) -> None:
    if variant.end_goal and not variant.end_goal.required:
        variant.at("end-goal").report("The end goal is always required. To report only, set `gate: false`.")
    if END_GOAL in map(str.lower, variant.checks):
        variant.at("checks").report(f"The slug {END_GOAL} is the end goal's. Choose another.")
    for check in (variant.end_goal, *variant.checks.values()):
        if whole and check and check.kind == "world" and not variant.world:
            variant.place.report(f"The check {check.slug} looks at a world, and there is no `world` here.")
    names = templates.names_in(variant.task, variant.setup)
    if len(names) > templates.MAX_VARIABLES:
        variant.place.report(f"This has {len(names)} variables, and a run takes {templates.MAX_VARIABLES}.")
    try:
        templates.fill_script(variant.setup or "", dict.fromkeys(names, "x"), variant.shell_variables)
    except ValueError as error:
        variant.at("setup").report(str(error))
