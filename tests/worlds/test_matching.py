import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from firegoat_ci.worlds.world import World

KEY = {"Authorization": "Bearer recorded-key-1"}
OTHER_KEY = {"Authorization": "bearer another"}
MESSAGE = {
    "channel": "sms",
    "text": "Hello there",
    "customer_id": "cus_9s6XKzkNRiz8i3",
    "send_at": "2026-03-01T10:00:00Z",
    "retries": 3,
    "urgent": True,
    "options": {"trace": "0b9f1c2e-7a55-4c1d-9a0e-3f2b6d8c4e71", "plan_id": "pro"},
}


async def test_what_does_not_matter_may_differ_and_is_echoed(project):
    project.imports(project.entry("POST /v1/messages?a=1&b=2", MESSAGE, {"id": 7, **MESSAGE}, 201, KEY))
    sent = dict(reversed(MESSAGE.items())) | {
        "text": "Something else",
        "customer_id": "cus_Zz81kQ",
        "send_at": "2027-01-01T00:00:00.5+01:00",
        "retries": 3.0,
        "options": {"plan_id": "pro", "trace": "11111111-2222-4333-8444-555555555555"},
    }
    reply = await project.rollout()("POST /v1/messages?b=2&a=1", sent, **OTHER_KEY)
    assert (reply.status, reply.missed, reply.json) == (201, False, {"id": 7, **sent})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"text": None}, "the field text is null, not free text"),
        ({"text": 5}, "the field text is 5, not free text"),
        ({"text": ""}, "not free text"),
        ({"channel": "fax"}, 'the field channel is "fax", not "sms"'),
        ({"retries": "3"}, 'the field retries is "3", not 3'),
        ({"retries": 4}, "the field retries is 4, not 3"),
        ({"urgent": 1}, "the field urgent is 1, not true"),
        ({"customer_id": 12}, "the field customer_id"),
        ({"customer_id": "inv_9s6XKzkNRiz8i3"}, "the field customer_id"),
        ({"send_at": "tomorrow"}, "not a date and time"),
        ({"send_at": "2026-31-01T10:00:00Z"}, "not a date and time"),
        ({"send_at": 1772359200}, "not a date and time"),
        ({"options": {**MESSAGE["options"], "plan_id": "free"}}, "options.plan_id"),
        ({"options": {"plan_id": "pro"}}, "the field options.trace is missing"),
        ({"colour": "red"}, "the field colour is not in the recording"),
    ],
)
async def test_anything_else_is_a_miss_that_says_why(project, change, said):
    project.imports(project.entry("POST /v1/messages", MESSAGE, {"id": 7}, 201, KEY))
    reply = await project.rollout()("POST /v1/messages", MESSAGE | change, **KEY)
    assert (reply.status, reply.missed) == (400, True)
    assert reply.json["error"]["nearest"] == "POST https://api.acme.test/v1/messages"
    assert said in reply.json["error"]["message"]


async def test_credentials_must_be_there_and_of_the_same_kind(project):
    project.imports(
        project.entry("GET /bearer", reply={"ok": 1}, sent=KEY),
        project.entry("GET /header", reply={"ok": 1}, sent={"X-Api-Key": "k"}),
        project.entry("GET /query?api_key=abc123", reply={"ok": 1}),
        project.entry("GET /cookie", reply={"ok": 1}, sent={"Cookie": "_ga=1; layout=wide; sessionid=abc"}),
        project.entry("GET /public", reply={"ok": 1}, sent={"Cookie": "_ga=1; theme=dark"}),
    )
    call = project.rollout()
    for value in (
        "",
        "Bearer",
        "Bearer ",
        "Bearer undefined",
        "Bearer None",
        "Bearer $KEY",
        "Bearer <token>",
        "Bearer {api_key}",
        "Bearer YOUR_API_KEY",
        "Basic YTpi",
        "k",
    ):
        reply = await call("GET /bearer", Authorization=value)
        assert (reply.status, reply.missed) == (401, True), value
    refused = [
        await call("GET /bearer", X_Api_Key="k"),
        await call("GET /header"),
        await call("GET /query"),
        await call("GET /query?api_key="),
        await call("GET /cookie", Cookie="layout=wide"),
        await call("GET /cookie", Cookie="sessionid=undefined"),
    ]
    assert all(reply.missed and reply.status in (400, 401) for reply in refused)
    served = [
        await call("GET /header", X_Api_Key="mine"),
        await call("GET /query?api_key=mine"),
        await call("GET /cookie", Cookie="sessionid=mine"),
        await call("GET /public"),
    ]
    assert [reply.status for reply in served] == [200] * 4


async def test_a_recorded_refusal_is_for_callers_without_a_key(project):
    project.imports(
        project.entry("GET /me", reply={"error": "who?"}, status=401),
        project.entry("GET /me", reply={"error": "bad key"}, status=401, sent=OTHER_KEY),
        project.entry("GET /me", reply={"name": "Ada"}, sent=KEY),
    )
    call = project.rollout()
    assert (await call("GET /me", **KEY)).json == {"name": "Ada"}
    assert (await call("GET /me")).json == {"error": "who?"}


async def test_queries_and_operations_are_exact(project):
    graphql = {"query": "query One($id: ID!) { user(id: $id) { name, email } }", "variables": {"id": "17"}}
    project.imports(
        project.entry("POST /graphql", graphql, {"data": 1}),
        project.entry("GET /search?q=open+bugs+in+the+parser&page=1", reply={"n": 1}),
        project.entry("POST /sql", {"stmt": "select name from big table"}, {"n": 1}),
        project.entry("POST /find", {"filter": {"name": "Ada"}}, {"n": 1}),
        project.entry("POST /", {"a": 1}, {"n": 1}, sent={"X-Amz-Target": "Db.GetItem"}),
        project.entry("GET /api/2/things/page/1", reply={"n": 1}),
    )
    call = project.rollout()
    spaced = "# who\nquery One($id: ID!) {\n  user(id: $id) {\n    name\n    email\n  }\n}"
    assert (
        await call("POST /graphql", {"query": spaced, "variables": {"id": "4"}, "operationName": None})
    ).status == 200
    wrong = [
        await call("POST /graphql", graphql | {"query": graphql["query"].replace("user", "team")}),
        await call("GET /search?q=open+bugs+in+the+lexer&page=1"),
        await call("GET /search?q=open+bugs+in+the+parser&page=2"),
        await call("POST /sql", {"stmt": "delete all from big table"}),
        await call("POST /find", {"filter": {"name": "Bob"}}),
        await call("POST /", {"a": 1}, X_Amz_Target="Db.DeleteItem"),
        await call("POST /find", b'{"filter": {"name": "Ada"}}', Content_Type="text/plain"),
        await call("GET /api/3/things/page/1"),
        await call("GET /api/2/things/page/2"),
    ]
    assert [reply.missed for reply in wrong] == [True] * len(wrong)


async def test_json_rpc_ids_are_free_and_come_back(project):
    def rpc(id, tool="add"):
        return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": {}}}

    event = 'event: message\ndata: {"jsonrpc":"2.0","id":1,"result":{"id":1}}\n\n'
    project.imports(
        project.entry("POST /rpc", rpc(1), {"jsonrpc": "2.0", "id": 1, "result": {"id": 1}}),
        project.entry(
            "POST /rpc", [rpc(1), rpc(2)], [{"jsonrpc": "2.0", "id": 2}, {"jsonrpc": "2.0", "id": 1}]
        ),
        project.entry("POST /sse", rpc(1), event, received={"Content-Type": "text/event-stream"}),
    )
    call = project.rollout()
    assert (await call("POST /rpc", rpc("x"))).json == {"jsonrpc": "2.0", "id": "x", "result": {"id": 1}}
    assert [one["id"] for one in (await call("POST /rpc", [rpc(8), rpc(9)])).json] == [9, 8]
    assert b'"id":44,"result":{"id":1}' in (await call("POST /sse", rpc(44))).body
    assert (await call("POST /rpc", rpc(1, "remove"))).missed


async def test_repeats_come_in_order_and_each_rollout_starts_afresh(project):
    states = ["queued", "queued", "running", "done"]
    project.imports(
        *(
            project.entry(f"GET /jobs/5?_={1772359200000 + n}", reply={"state": s})
            for n, s in enumerate(states)
        )
    )
    world = World.load(project.folder)
    first, second = project.rollout(world), project.rollout(world)
    seen = [(await first(f"GET /jobs/5?_={1800000000000 + n}")).json["state"] for n in range(5)]
    assert seen == [*states, "done"]
    assert (await second("GET /jobs/5?_=1800000000000")).json == {"state": "queued"}


async def test_the_closest_recording_wins(project):
    project.imports(
        project.entry("GET /users/0", reply={"error": "none"}, status=404),
        project.entry("GET /users/1", reply={"id": 1, "name": "Ada", "team": 1}),
        project.entry("GET /users/2", reply={"id": 2, "name": "Bob", "team": 1}),
        project.entry("POST /notes", {"text": "a"}, {"n": 1}),
        project.entry("POST /notes", {"text": "rude"}, {"n": None}, status=422),
        project.entry("POST /notes", {"text": "b"}, {"n": 2}),
    )
    call = project.rollout()
    assert (await call("GET /users/2")).json["name"] == "Bob"
    assert (await call("GET /users/0")).status == 404
    assert [(await call("GET /users/9")).json for _ in "12"] == [{"id": 9, "name": "Ada", "team": 1}] * 2
    assert [(await call("POST /notes", {"text": text})).json["n"] for text in "ba"] == [2, 1]
    fresh = project.rollout()
    replies = [await fresh("POST /notes", {"text": text}) for text in ("x", "y", "rude")]
    assert [reply.json["n"] for reply in replies] == [1, 2, None]
    for line, difference in (
        ("GET /users/ada", "the path differs"),
        ("PUT /notes", "the method is PUT, not POST"),
    ):
        reply = await call(line)
        assert (reply.status, reply.missed, reply.json["error"]["differences"]) == (404, True, [difference])


async def test_one_thing_never_answers_for_another(project):
    def user(id):
        return {"query": "query ($id: ID!) { user(id: $id) { name } }", "variables": {"id": id}}

    project.imports(
        project.entry("GET /users", reply=[{"id": 1, "name": "Ada"}, {"id": 2, "plans": ["plan_77"]}]),
        project.entry("GET /users/1", reply={"id": 1, "name": "Ada"}),
        project.entry("DELETE /users/1", status=204),
        project.entry("GET /price?plan_id=plan_12", reply={"cents": 5}),
        project.entry("POST /graphql", user(1), {"name": "Ada"}),
        project.entry("POST /graphql", user(5), {"name": "Eve"}),
        project.entry("GET /repos/30/issues/50", reply={"title": "a"}),
        project.entry("GET /repos/40/issues/60", reply={"title": "b"}),
        project.entry("GET /pages/70", reply="Page 70. " * 100),
    )
    call = project.rollout()
    others = [
        await call("GET /users/2"),
        await call("GET /price?plan_id=plan_77"),
        await call("POST /graphql", user(2)),
        await call("GET /repos/30/issues/60"),
        await call("GET /pages/71"),
    ]
    assert [(reply.status, reply.missed) for reply in others] == [(404, True)] * len(others)
    assert others[0].json["error"]["differences"] == ["the id in the path is 2, another thing than 1"]
    assert [(await call("POST /graphql", user(9))).json for _ in "12"] == [{"name": "Ada"}] * 2
    assert (await call("DELETE /users/2")).status == 204
    project.write("world.yml", "match: {any: [path, plan_id]}")
    assert (await project.rollout()("GET /users/2")).json == {"id": 2, "name": "Ada"}
    assert (await project.rollout()("GET /price?plan_id=plan_77")).status == 200


async def test_an_encoded_slash_is_no_slash_and_other_encodings_meet_the_rules(project):
    project.imports(project.entry("GET /v1/projects/acme%2Fweb", reply={"ok": 1}))
    project.write("world.yml", "auth: [{request: /v1/*, header: X-Key}]")
    call = project.rollout()
    assert (await call("GET /v1/projects/%61cme%2fweb", X_Key="k")).status == 200
    assert (await call("GET /v1/projects/acme/web", X_Key="k")).missed
    assert (await call("GET /v%31/projects/acme%2Fweb")).status == 401
    assert (await call("GET /v1/\udcff", X_Key="\udcff")).missed  # bytes that are not UTF-8


async def test_a_clients_own_ids_and_versions_do_not_matter(project):
    def hello(version, **more):
        return {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "initialize",
            "params": {"protocolVersion": version, **more},
        }

    project.imports(
        project.entry("POST /mcp", hello("2025-03-26", clientInfo={"name": "a"}), {"id": 1}),
        *(project.entry(f"GET /job?request_id=r{n}", reply={"step": n}) for n in range(2)),
    )
    call = project.rollout()
    assert (await call("POST /mcp", hello("2025-11-25", clientInfo={"title": "b"}))).status == 200
    assert (await call("POST /mcp", hello("2025-11-25"))).missed
    assert [(await call(f"GET /job?request_id={id}")).json["step"] for id in "xy"] == [0, 1]


async def test_indexing_a_large_endpoint_holds_no_other_rollout_up(project):
    many = (project.entry(f"GET /big/{n}", reply={"n": n}) for n in range(1001))
    project.imports(*many, project.entry("GET /small", reply={"n": -1}))
    world, answered = World.load(project.folder), []

    async def ask(path):
        answered.append((await project.rollout(world)(f"GET {path}")).json["n"])

    # With the only thread taken, the index cannot be ready until the small request has its answer.
    loop, release = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    loop.run_in_executor(None, release.wait, 60)
    large = asyncio.gather(ask("/big/7"), ask("/big/8"))
    await asyncio.sleep(0)
    await ask("/small")
    release.set()
    await large
    assert answered == [-1, 7, 8]


async def test_the_author_can_tune_matching(project):
    project.imports(project.entry("POST /pay/1?utm=a", {"amount": 5, "name": "x"}, {"amount": 5}))
    project.write("world.yml", "match: {ignore: [utm], any: [amount], exact: [name, path]}")
    call = project.rollout()
    assert (await call("POST /pay/1", {"amount": 9, "name": "x"})).json == {"amount": 9}
    assert (await call("POST /pay/1", {"amount": "9", "name": "x"})).missed
    assert (await call("POST /pay/1", {"amount": 9, "name": "y"})).missed
    assert (await call("POST /pay/2", {"amount": 9, "name": "x"})).missed


async def test_a_world_claims_only_what_it_knows_or_can_explain(project):
    project.imports(project.entry("GET /", reply={"ok": 1}))
    call = project.rollout()
    hosts = ["api.acme.test", "docs.acme.test", "pypi.org", "example.com", "tools.firegoat.test"]
    assert [call.session.claims(host) for host in hosts] == [True, True, True, False, False]
    assert (await call("GET https://docs.acme.test/")).json["error"]["differences"] == [
        "the host or scheme differs"
    ]


@pytest.mark.parametrize(
    "body", [b"[" * 5000 + b"]" * 5000, b"\xff\x00", b'{"a": "\\ud800"}', b'{"a": 1e999}']
)
async def test_a_strange_body_is_a_plain_miss(project, body):
    project.imports(project.entry("POST /x", {"a": 1}, {"ok": 1}))
    assert (await project.rollout()("POST /x", body, Content_Type="application/json")).missed
