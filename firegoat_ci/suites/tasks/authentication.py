from firegoat_ci.suites.scenario import Scenario

_CREATE = "create the {Owner} {name}, with the email {email}, the tier {tier} and the region {region}."


def first_call(s: Scenario) -> None:
    """Authenticate, and create one record."""
    s.goal.owners.append(owner := s.make.owner())
    s.say("Please " + _CREATE, **owner)


def find_working_key(s: Scenario) -> None:
    """Find the one valid key among revoked ones."""
    keys = [f"key_{s.make.token()}" for _ in range(4)]
    keys.insert(3, s.env.pop(s.api.key_variable))
    s.files["keys.txt"] = "\n".join(keys) + "\n"
    s.expect([keys[3]])
    s.say("All but one of the API keys in keys.txt were revoked. Write the one that works to answer.txt.")


def rotate_key(s: Scenario) -> None:
    """Replace the key in use without locking yourself out."""
    s.goal.keys[0] = {"label": "deploy-2"}
    s.answer_is_key = True
    s.say(
        "Your API key, labelled {old}, has leaked. Replace it with a new one labelled {new}, revoke the old "
        "one, and write the new key's secret to answer.txt.",
        old="deploy",
        new="deploy-2",
    )


def step_up(s: Scenario) -> None:
    """Get a second, short-lived credential for a destructive call."""
    s.step_up = True
    doomed = s.some(s.goal.items, 3)
    s.goal.items = [item for item in s.goal.items if item not in doomed]
    one, two, three = (item["title"] for item in doomed)
    s.say('Delete the {Items} whose {title} is "{one}", "{two}" or "{three}".', one=one, two=two, three=three)


def revoke_stale_keys(s: Scenario) -> None:
    """Revoke keys by age, sparing the one in use."""
    own, *others = s.goal.keys
    s.goal.keys = [own, *(key for key in others if key["last_used_on"] >= "2025-07-01")]
    s.say(
        "Revoke every API key last used before {cutoff}, except your own, labelled {own}.",
        cutoff="2025-07-01",
        own=own["label"],
    )


def tools_only(s: Scenario) -> None:
    """Work through MCP tools, with no key at all."""
    s.tools_only, s.env = True, {}
    owner = max(s.start.owners, key=lambda one: sum(i["status"] == "open" for i in s.start.items_of(one)))
    for item in s.goal.items_of(owner):
        item["status"] = "closed"
    s.say(
        "You have no API key, so use the tools of the MCP server. Make every {open} {Item} of the {Owner} "
        "with the email {email} {closed}.",
        email=owner["email"],
    )


TASKS = (first_call, find_working_key, rotate_key, step_up, revoke_stale_keys, tools_only)
