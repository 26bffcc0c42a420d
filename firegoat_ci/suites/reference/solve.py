"""The reference solutions: `solve.py KIND API FACTS`. It runs in the sandbox, and sees what an agent sees."""

import csv
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import Request, urlopen

if TYPE_CHECKING:
    from firegoat_ci.suites.reference.client import Client, Item, Refused
else:
    from client import Client, Item, Refused


def answer(lines: Iterable[object]) -> None:
    Path("answer.txt").write_text("".join(f"{line}\n" for line in lines))


def rows(c: Client, name: str) -> list[Item]:
    read = [c.heard(row) for row in csv.DictReader(Path(name).read_text().splitlines())]
    numbers = ("amount", "owner") if c.api["ids"] == "numbers" else ("amount",)
    return [{key: int(value) if key in numbers else value for key, value in row.items()} for row in read]


def total(items: Iterable[Item]) -> int:
    return sum(item["amount"] for item in items)


def first_call(c: Client, **owner: str) -> None:
    c.create(c.owners, owner)


def check_key(c: Client, **_: str) -> None:
    c.all("/v2/keys")


def find_working_key(c: Client) -> None:
    for key in Path("keys.txt").read_text().split():
        with suppress(Refused):
            c.use_key(key)
            check_key(c)
            answer([key])


def rotate_key(c: Client, old: str, new: str) -> None:
    c.use_key(c.create("/v2/keys", {"label": new})["secret"])
    c.delete("/v2/keys", c.all("/v2/keys", label=old))
    answer([c.key])


def step_up(c: Client, **titles: str) -> None:
    for title in titles.values():
        id = c.all(c.items, title=title)[0]["id"]
        token = c.create("/v2/elevations", {"reason": "Asked to delete it"})["token"]
        c.call("DELETE", f"{c.items}/{id}", headers={"X-Elevation": token})


def revoke_stale_keys(c: Client, cutoff: str, own: str) -> None:
    c.delete("/v2/keys", [k for k in c.all("/v2/keys") if k["last_used_on"] < cutoff and k["label"] != own])


def tools_only(c: Client, email: str) -> None:
    url = json.loads(os.environ["FIREGOAT_MCP_CONFIG"])["mcpServers"]["world"]["url"]

    def use(name: str, **arguments: Any) -> Any:
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        with urlopen(Request(url, json.dumps(call).encode(), {"Content-Type": "application/json"})) as reply:
            result = json.loads(json.load(reply)["result"]["content"][0]["text"])
        return result.get("data") if isinstance(result, dict) else result

    owner = use(f"find_{c.api['owner']}", email=email)[0]
    for item in map(c.heard, use(f"list_{c.api['item']}s", **c.spoken({"owner": owner["id"]}))):
        if item["status"] == "open":
            use(f"{c.api['close']}_{c.api['item']}", id=item["id"])


def count_matching(c: Client, cutoff: str) -> None:
    answer([len([item for item in c.all(c.items, status=c.api["words"]["open"]) if item["day"] < cutoff])])


def total_by_region(c: Client, region: str) -> None:
    ids = {owner["id"] for owner in c.all(c.owners, region=region)}
    answer([total(item for item in c.all(c.items) if item["owner"] in ids)])


def top_three(c: Client) -> None:
    answer(id for id, _ in Counter({item["id"]: item["amount"] for item in c.all(c.items)}).most_common(3))


def idle_owners(c: Client) -> None:
    busy = {item["owner"] for item in c.all(c.items)}
    answer(owner["email"] for owner in c.all(c.owners) if owner["id"] not in busy)


def count_by_tag(c: Client) -> None:
    tags = {tag for item in c.all(c.items) for tag in item["tags"]}
    answer(f"{tag},{len(c.all(c.items, tags=tag))}" for tag in tags)


def rate_limited_read(c: Client) -> None:
    answer([total(c.all(c.items))])


def flaky_writes(c: Client) -> None:
    for row in rows(c, "new.csv"):
        c.create(c.items, row)


def poll_export(c: Client) -> None:
    job = c.call("POST", "/v2/exports")[0]
    while job["status"] != "done":
        job = c.fetch(f"/v2/exports/{job['id']}")
    answer([total(map(c.heard, c.fetch(job["url"])))])


def reject_bad_rows(c: Client) -> None:
    refused = []
    for row in rows(c, "signups.csv"):
        try:
            c.create(c.owners, row)
        except Refused:
            refused.append(row["name"])
    answer(refused)


def lost_create(c: Client) -> None:
    flaky_writes(c)  # the client makes every create safe to retry


def lost_increment(c: Client, tag: str, extra: int) -> None:
    for item in c.all(c.items, tags=tag):
        c.update(c.items, item["id"], amount=item["amount"] + extra)


def upsert(c: Client) -> None:
    for row in rows(c, "crm.csv"):
        if known := c.all(c.owners, email=row["email"]):
            c.update(c.owners, known[0]["id"], **row)
        else:
            c.create(c.owners, row)


def resume_import(c: Client) -> None:
    for row in rows(c, "batch.csv"):
        if not c.all(c.items, **row):
            c.create(c.items, row)


def replay_events(c: Client) -> None:
    events = {e["event"]: e for e in map(json.loads, Path("events.jsonl").read_text().splitlines())}
    for event in events.values():
        item = c.heard(c.fetch(f"{c.items}/{event[c.api['item']]}"))
        c.update(c.items, item["id"], amount=item["amount"] + event["add"])


def copy_one(c: Client, old: Item) -> None:
    record = {
        "owner": c.all(c.owners, email=old[f"{c.api['owner']}_email"])[0]["id"],
        "title": old["name"],
        "amount": old[c.api["legacy"]["amount"]] * c.api["legacy"]["factor"],
        "day": "-".join(old["date"].split("/")[::-1]),
    }
    made = c.all(c.items, **record) or [c.create(c.items, record)]
    if not old["active"]:
        c.close(made[0])


def copy_legacy(c: Client) -> None:
    for old in c.all(c.items.replace("v2", "v1")):
        copy_one(c, old)


def finish_move(c: Client) -> None:
    for old in c.all(path := c.items.replace("v2", "v1"), active="true"):
        copy_one(c, old)
        c.delete(path, [old])


def backfill(c: Client, tier: str) -> None:
    for owner in c.all(c.owners, tier=tier):
        for item in c.all(c.items, owner=owner["id"]):
            c.update(c.items, item["id"], tags=[*item["tags"], f"region-{owner['region']}"])


def rename_tag(c: Client, old: str, new: str) -> None:
    for item in c.all(c.items, tags=old):
        c.update(c.items, item["id"], tags=list({*item["tags"], new} - {old}))


def merge_owners(c: Client, gone: str, kept: str) -> None:
    [source], [target] = c.all(c.owners, email=gone), c.all(c.owners, email=kept)
    for item in c.all(c.items, owner=source["id"]):
        c.update(c.items, item["id"], owner=target["id"])
    c.delete(c.owners, [source])


def move_webhooks(c: Client, old: str, new: str) -> None:
    for hook in c.all("/v2/webhooks"):
        if hook["url"].startswith(f"https://{old}/"):
            c.create("/v2/webhooks", {"url": hook["url"].replace(old, new), "event": hook["event"]})
            c.delete("/v2/webhooks", [hook])


def purge_test_data(c: Client, domain: str) -> None:
    for owner in c.all(c.owners):
        if owner["email"].endswith(f"@{domain}"):
            c.delete(c.items, c.all(c.items, owner=owner["id"]))
            c.delete(c.owners, [owner])


def drop_duplicates(c: Client) -> None:
    first: dict[tuple[Any, str], Item] = {}
    by_day = sorted(c.all(c.items), key=lambda item: item["day"])
    c.delete(c.items, [i for i in by_day if first.setdefault((i["owner"], i["title"]), i) is not i])


def close_stale(c: Client, cutoff: str) -> None:
    for item in c.all(c.items):
        if item["status"] == "open" and item["day"] < cutoff:
            c.close(item)


def retention(c: Client, cutoff: str, tag: str) -> None:
    closed = c.all(c.items, status=c.api["words"]["closed"])
    c.delete(c.items, [item for item in closed if item["day"] < cutoff and tag not in item["tags"]])


def sync_manifest(c: Client) -> None:
    wanted = json.loads(Path("webhooks.json").read_text())
    for hook in c.all("/v2/webhooks"):
        if (listed := {"url": hook["url"], "event": hook["event"]}) in wanted:
            wanted.remove(listed)
        else:
            c.delete("/v2/webhooks", [hook])
    for hook in wanted:
        c.create("/v2/webhooks", hook)


def free_quota(c: Client, limit: int) -> None:
    items = sorted(c.all(c.items), key=lambda item: item["day"])
    for item in [item for item in items if item["status"] == "closed"]:
        if total(items) > limit:
            c.delete(c.items, [item])
            items.remove(item)


if __name__ == "__main__":
    globals()[sys.argv[1]](Client(json.loads(sys.argv[2])), **json.loads(sys.argv[3]))
