"""What an organisation holds besides prompts and runs: settings, credentials, sandboxes and feedback."""

from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from sqlite3 import Row

import orjson

from firegoat_ci.definitions.harnesses import DEFAULT_MODELS, agent_fault
from firegoat_ci.definitions.overlay import SCAFFOLDS
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.models.prices import has_price
from firegoat_ci.server import budget, inputs, outputs
from firegoat_ci.server.database import new_id, stamp
from firegoat_ci.server.refusals import Refusal, invalid, not_found
from firegoat_ci.server.state import Caller
from firegoat_ci.text import one_line

BUILT_IN_SCAFFOLDS = ("empty", "node", "python")
# Any other name could be a private image on this machine, or a registry on its network.
_OFFICIAL_IMAGES = ("python", "node", "golang", "rust", "ruby", "php", "eclipse-temurin", "debian", "ubuntu")
MOST_ROWS = 10_000


def require_room(caller: Caller, table: str) -> None:
    if caller.db.value(f"SELECT count(*) FROM {table} WHERE org = ?", caller.org) >= MOST_ROWS:
        raise Refusal(409, f"An organisation holds at most {MOST_ROWS:,} {table}.")


def require_known_model(caller: Caller, model: str | None) -> None:
    settings = caller.state.settings
    if model and (settings.run_budget, settings.daily_budget) != (None, None) and not has_price(model):
        raise invalid("harnessModel", f"The model '{one_line(model, 80)}' is not known. Check its name.")


def get_organization(caller: Caller) -> outputs.Organization:
    row = caller.db.all("SELECT * FROM orgs WHERE id = ?", caller.org)[0]
    return outputs.Organization(
        name=row["name"],
        harness_model=row["harness_model"] and inputs.HarnessModel.model_validate_json(row["harness_model"]),
        run_budget_usd=caller.state.settings.run_budget,
        daily_budget_usd=caller.state.settings.daily_budget,
        spent_today_usd=budget.spent_today(caller),
    )


def update_organization(caller: Caller, given: inputs.OrganizationUpdate) -> outputs.Organization:
    if pair := given.harness_model:
        agent = AgentSpec(harness=pair.harness, model=pair.model or DEFAULT_MODELS[pair.harness])
        if fault := agent_fault(agent):
            raise invalid("harnessModel", fault)
        require_known_model(caller, pair.model)
    if given.model_fields_set:
        stored = pair.model_dump_json() if pair else None
        caller.db.run("UPDATE orgs SET harness_model = ? WHERE id = ?", stored, caller.org)
    return get_organization(caller)


def find(caller: Caller, table: str, id_or_name: str) -> Row | None:
    return caller.db.one(f"SELECT * FROM {table} WHERE org = ? AND ? IN (id, name)", caller.org, id_or_name)


def _add(caller: Caller, table: str, name: str, **row: object) -> Row:
    with caller.db.transaction():
        require_room(caller, table)
        if find(caller, table, name):
            raise Refusal(409, f"The name '{one_line(name)}' is taken. Remove that one, or choose another.")
        caller.db.insert(table, org=caller.org, name=name, created_at=stamp(), **row)
        return caller.db.all(f"SELECT * FROM {table} WHERE id = ?", row["id"])[0]


def _remove(caller: Caller, table: str, what: str, row_id: str) -> Row:
    if not (row := find(caller, table, row_id)):
        raise not_found(what, row_id)
    caller.db.run(f"DELETE FROM {table} WHERE id = ?", row["id"])
    return row


def _rows(caller: Caller, table: str) -> list[Row]:
    return caller.db.all(f"SELECT * FROM {table} WHERE org = ? ORDER BY rowid", caller.org)


def list_credentials(caller: Caller) -> list[outputs.Credential]:
    return [outputs.Credential(**row) for row in _rows(caller, "credentials")]


def create_credential(caller: Caller, given: inputs.CredentialCreate) -> outputs.Credential:
    sealed = caller.state.vault.seal(given.value)
    return outputs.Credential(**_add(caller, "credentials", given.name, id=new_id("cred"), sealed=sealed))


def remove_credential(caller: Caller, credential_id: str) -> outputs.Credential:
    return outputs.Credential(**_remove(caller, "credentials", "credential", credential_id))


def _sandbox(row: Row) -> outputs.Sandbox:
    return outputs.Sandbox.model_validate(dict(row) | {"files": list(orjson.loads(row["files"]))})


def list_sandboxes(caller: Caller) -> list[outputs.Sandbox]:
    return list(map(_sandbox, _rows(caller, "sandboxes")))


def create_sandbox(caller: Caller, given: inputs.SandboxCreate) -> outputs.Sandbox:
    if given.name in BUILT_IN_SCAFFOLDS:
        raise invalid("name", f"{given.name} is a built-in scaffold. Choose another name.")
    if not (given.files or given.image or given.scaffold):
        raise invalid("", "A sandbox has `files`, a built-in `scaffold` or an `image`.")
    built_in = (SCAFFOLDS / given.scaffold).glob("*.*") if given.scaffold else ()
    files = {path.name: path.read_text(encoding="utf-8") for path in built_in} | given.files
    for name in files:
        parts = name.split("/")
        if {"", ".", ".."} & set(parts) or not name.isprintable() or len(name.encode()) > 200:
            raise invalid(
                "files", f"'{one_line(name, 80)}' is not a plain relative path, such as src/app.py."
            )
        if any(str(folder) in files for folder in PurePosixPath(name).parents):
            raise invalid("files", f"'{name}' is inside something that is itself a file.")
    if given.image:
        require_allowed_image(caller, given.image)
    stored = orjson.dumps(files).decode()
    return _sandbox(_add(caller, "sandboxes", given.name, id=new_id("box"), image=given.image, files=stored))


def require_allowed_image(caller: Caller, image: str) -> None:
    if caller.state.settings.sandbox == "bubblewrap":
        raise invalid(
            "image", "This server's sandboxes take no image. Its operator can use `--sandbox docker`."
        )
    official = (pattern for name in _OFFICIAL_IMAGES for pattern in (name, f"{name}:*"))
    patterns = (*official, *caller.state.settings.allow_image)
    if not any(fnmatchcase(image, each) and image.count("/") == each.count("/") for each in patterns):
        raise invalid(
            "image",
            f"The image is not one of {', '.join(_OFFICIAL_IMAGES)}. "
            "The server's operator can allow others with `--allow-image`.",
        )


def remove_sandbox(caller: Caller, sandbox_id: str) -> outputs.Sandbox:
    return _sandbox(_remove(caller, "sandboxes", "sandbox", sandbox_id))


def list_feedback(caller: Caller) -> list[outputs.Feedback]:
    return [outputs.Feedback(**row) for row in _rows(caller, "feedback")]


def send_feedback(caller: Caller, given: inputs.FeedbackCreate) -> outputs.Feedback:
    require_room(caller, "feedback")
    row = {"id": new_id("note"), "created_at": stamp(), **given.model_dump(by_alias=False)}
    caller.db.insert("feedback", org=caller.org, **row)
    return outputs.Feedback(**row)
