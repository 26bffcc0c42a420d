import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from firegoat_ci.definitions.plan import WorldCheck
from firegoat_ci.errors import DefinitionError
from firegoat_ci.worlds.world import World

SHOP = """
host: api.acme.test
collections:
  customers:
    path: /v1/customers
    id: cus_{n}
    idempotency: Idempotency-Key
    unique: [email]
    defaults: {plan: free}
    schema:
      type: object
      required: [email]
      additionalProperties: false
      properties: {email: {type: string}, seats: {type: integer}, plan: {enum: [free, pro]}}
    items:
      - {id: cus_1, email: a@x.test, plan: pro, since: 2020}
  orders:
    path: /v1/customers/{customer}/orders
    references: {customer: customers}
    versioned: true
    defaults: {status: open}
    actions:
      ship: {when: {status: open}, set: {status: shipped}}
states:
  untouched: {customers: unchanged, orders: unchanged}
  two: {customers: [{plan: pro}, {email: a@x.test}]}
"""


def verdict(call, collection, **given):
    return call.session.check(WorldCheck(slug="s", criterion=collection, collection=collection, **given))


async def test_a_collection_remembers_and_each_rollout_has_its_own(project):
    project.write("world.yml", SHOP)
    world = World.load(project.folder)
    call, other = project.rollout(world), project.rollout(world)
    made = await call("POST /v1/customers", form={"email": "b@x.test", "seats": "3"})
    assert (made.status, made.json) == (201, {"id": "cus_2", "plan": "free", "email": "b@x.test", "seats": 3})
    assert (await call("PATCH /v1/customers/cus_2", {"plan": "pro", "seats": None})).json.get("seats") is None
    assert [c["id"] for c in (await call("GET /v1/customers?plan=pro")).json] == ["cus_1", "cus_2"]
    replaced = await call("PUT /v1/customers/cus_1", {"id": "cus_1", "email": "c@x.test", "since": 2020})
    assert replaced.json == {"id": "cus_1", "email": "c@x.test", "plan": "free", "since": 2020}
    assert (await call("DELETE /v1/customers/cus_2")).status == 204
    gone = await call("GET /v1/customers/cus_2")
    assert (gone.status, gone.missed) == (404, False)
    assert (await call("POST /v1/customers", {"email": "d@x.test"})).json["id"] == "cus_3"
    assert (await other("GET /v1/customers")).json == world.spec.collections["customers"].items
    assert "/v1/customers" in (await call("GET /v1/custmers")).json["error"]["nearest"]


async def test_a_collection_refuses_what_a_server_would(project):
    project.write("world.yml", SHOP)
    call, orders = project.rollout(), "/v1/customers/cus_1/orders"
    assert (await call(f"POST {orders}", {"sku": "a"})).json["customer"] == "cus_1"
    etag = (await call(f"GET {orders}/1")).headers["ETag"]
    replies = [
        (422, await call("POST /v1/customers", {})),
        (422, await call("POST /v1/customers", {"email": "n", "seats": "3"})),
        (422, await call("POST /v1/customers", [1])),
        (422, await call("PATCH /v1/customers/cus_1", {"email": None})),
        (422, await call("PATCH /v1/customers/cus_1", {"since": 1999})),
        (422, await call("PATCH /v1/customers/cus_1", {"id": "x"})),
        (422, await call("POST /v1/customers/cus_9/orders", {})),
        (415, await call("POST /v1/customers", b'{"email": "n"}')),
        (400, await call("POST /v1/customers", b"{oops", Content_Type="application/json")),
        (400, await call("GET /v1/customers?colour=red")),
        (405, await call("DELETE /v1/customers")),
        (409, await call("POST /v1/customers", {"email": "a@x.test"})),
        (409, await call("DELETE /v1/customers/cus_1")),
        (404, await call("GET /v1/customers/cus_9/orders/1")),
        (428, await call(f"PATCH {orders}/1", {"sku": "b"})),
        (200, await call(f"POST {orders}/1/ship")),
        (409, await call(f"POST {orders}/1/ship")),
        (412, await call(f"PATCH {orders}/1", {"sku": "b"}, If_Match=etag)),
    ]
    assert [reply.status for _, reply in replies] == [status for status, _ in replies]


async def test_an_idempotency_key_makes_a_lost_reply_safe(project):
    project.write(
        "world.yml", SHOP + "faults: [{request: POST /v1/customers, status: 502, lose-reply: true}]"
    )
    call = project.rollout()
    bodies = [{}, {"email": "b"}, {"email": "b"}, {"email": "c"}]
    replies = [await call("POST /v1/customers", body, Idempotency_Key="k") for body in bodies]
    assert [reply.status for reply in replies] == [422, 502, 201, 409]
    assert verdict(call, "customers", where={"email": "b"}, count=1).result == "pass"


async def test_checks_see_the_final_state(project):
    project.write("world.yml", SHOP)
    call = project.rollout()
    assert [verdict(call, name).result for name in ("untouched", "two", "orders")] == ["pass", "fail", "fail"]
    await call("POST /v1/customers", {"email": "b", "plan": "pro", "seats": 1})
    assert [verdict(call, name).result for name in ("untouched", "two")] == ["fail", "pass"]
    assert verdict(call, "customers", where={"seats": True}).result == "fail"
    wrong = verdict(call, "customers", where={"plan": "pro"}, count=1)
    assert wrong.reason == 'customers holds 2 items with {"plan":"pro"}, not 1.'
    # A misspelling must not pass for want of a match.
    assert verdict(call, "custmers", count=0).result == "error"
    assert "Did you mean 'plan'?" in verdict(call, "customers", where={"pln": "pro"}, count=0).reason
    project.write("world.yml", "collections: {jobs: {path: a.test/jobs, items: [{id: 1, state: stuck}]}}")
    assert verdict(project.rollout(), "jobs", where={"status": "stuck"}, count=0).result == "error"


@pytest.mark.parametrize("style", ["cursor", "page", "offset", "link"])
async def test_paging(project, style):
    items = json.dumps([{"id": n} for n in range(7)])
    paging = f"{{style: {style}, size: 2, max-size: 3}}"
    project.write(
        "world.yml", f"collections: {{n: {{path: api.acme.test/n, paging: {paging}, items: {items}}}}}"
    )
    call, seen = project.rollout(), []
    url = f"/n?{'per_page' if style in ('page', 'link') else 'limit'}=50"
    following = ""
    for number in range(1, 4):
        reply = await call(f"GET {url}{following}")
        seen.append([item["id"] for item in (reply.json if style == "link" else reply.json["data"])])
        if style == "link":
            url = reply.headers.get("Link", "").partition(">")[0][1:]
        elif style == "cursor":
            await call(f"DELETE /n/{seen[-1][-1]}")
            following = f"&cursor={reply.json['next_cursor']}"
        else:
            following = f"&page={number + 1}" if style == "page" else f"&offset={3 * number}"
    assert seen == [[0, 1, 2], [3, 4, 5], [6]]
    assert (await call(f"GET /n?{style.replace('link', 'page')}=-1")).status == 400


async def test_authentication_covers_recordings_but_not_pages(project):
    project.imports(project.entry("GET /v1/me", reply={"name": "Ada"}))
    project.write("docs/start.md", "# Start")
    project.write(
        "world.yml",
        """
host: api.acme.test
pages: {docs.acme.test/: docs/start.md}
auth:
  - {except: [POST /token], header: Authorization, scheme: Bearer, keys-from: tokens.token, uses: 2}
  - {request: POST /token, header: Authorization, scheme: Basic, keys: ["id:secret"]}
collections:
  tokens: {path: /token, operations: [create], defaults: {token: "t_{random}"}}
""",
    )
    call = project.rollout()
    assert (await call("GET https://docs.acme.test/")).body == b"# Start"
    assert (await call("GET /v1/me", Authorization="Bearer made-up")).status == 401
    assert (await call("POST /token", Authorization="Basic eDp5")).status == 401
    token = (await call("POST /token", Authorization="Basic aWQ6c2VjcmV0")).json["token"]
    assert [(await call("GET /v1/me", Authorization=f"Bearer {token}")).status for _ in "123"] == [
        200,
        200,
        401,
    ]


async def test_faults_and_routes(project):
    project.write(
        "world.yml",
        """
host: api.acme.test
faults:
  - {request: GET /limited, status: 429, retry-after: 1}
  - {request: GET /flaky, skip: 1, every: 2, times: 2}
routes:
  - {request: GET /job, replies: [{text: wait}, {text: done}]}
  - request: POST /greet/{name}
    schema: {required: [n]}
    reply: {status: 201, json: {to: "Hi {name}", n: "{body.n}"}}
  - {request: GET /*, reply: {text: ok}}
""",
    )
    call = project.rollout()
    assert (await call("GET /limited")).headers["Retry-After"] == "1"
    assert [(await call("GET /flaky")).status for _ in range(6)] == [200, 503, 200, 503, 200, 200]
    assert [(await call("GET /job")).body for _ in range(3)] == [b"wait", b"done", b"done"]
    assert (await call("POST /greet/Ada", {"n": 2})).json == {"to": "Hi Ada", "n": 2}
    assert (await call("POST /greet/Ada", {})).status == 422
    await asyncio.sleep(1)
    assert (await call("GET /limited")).status == 200


async def test_a_retry_that_comes_too_soon_is_refused_again(project):
    project.write("world.yml", SHOP + "faults: [{status: 429, retry-after: 600}]")
    call = project.rollout()
    assert [(await call("GET /v1/customers")).status for _ in "123"] == [429] * 3


OPENAPI = """
openapi: 3.0.3
servers: [{url: "https://api.acme.test/v1"}]
paths:
  /pets:
    post:
      parameters: [{in: query, name: dry, required: true, schema: {type: boolean}}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
components:
  schemas:
    Pet:
      required: [id, name]
      properties: {id: {readOnly: true}, name: {type: string}, age: {type: integer, nullable: true}}
"""


async def test_openapi_validates_requests(project):
    project.write("api.yml", OPENAPI)
    project.write("world.yml", "openapi: api.yml\nroutes: [{request: api.acme.test/*, reply: {text: ok}}]")
    call = project.rollout()
    assert (await call("POST /v1/pets?dry=true", {"name": "Rex", "age": None})).status == 200
    assert (
        "name: 4 is not of type"
        in (await call("POST /v1/pets?dry=true", {"name": 4})).json["error"]["message"]
    )
    replies = [
        await call("POST /v1/pets", {"name": "Rex"}),
        await call("POST /v1/pets?dry=perhaps", {"name": "Rex"}),
        await call("POST /v1/pets?dry=true"),
        await call("POST /v1/pets?dry=true", form={"name": "Rex"}),
    ]
    assert [reply.status for reply in replies] == [422, 422, 422, 415]
    project.write("api.yml", OPENAPI.replace("#/components", "https://schemas.test/x#/components"))
    with pytest.raises(DefinitionError, match="nothing is fetched"):
        World.load(project.folder)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("host: a.test\ncolections: {}", "world.yml:2: colections: Unknown key. Did you mean 'collections'?"),
        ("collections: {a: {path: /a}}", "names no host"),
        ("collections: {a: {path: a.test/a, items: [{id: 1}, {id: 1}]}}", "an `id` of its own"),
        ("collections: {a: {path: a.test/a, references: {b: bees}}}", "no collection 'bees'"),
        ("collections: {a: {path: a.test/a, schema: {type: text}}}", "not a JSON Schema"),
        ("collections: {a: {path: a.test/a, schema: {$ref: 'https://x.test/s'}}}", "nothing is fetched"),
        ("pages: {a.test/: ../../firegoat-ci.yml}", "not a file inside this world"),
        ("auth: [{keys: [k]}]", "exactly one of header, query and cookie"),
        (
            "pages: {api.a.test/: world.yml}\nauth: [{request: apl.a.test/*, header: X-Key}]",
            "answers nothing. Did you mean 'api.a.test'?",
        ),
        ("format-version: 2", "newer Firegoat CI"),
        ("", "There is no world here"),
    ],
)
def test_mistakes_are_named(project, text, said):
    (project.root / "firegoat-ci.yml").write_text("")
    project.write("world.yml", text)
    result = project.cli("show", "acme")
    assert (result.exit_code, said in result.output) == (2, True), result.output


async def test_tools_serve_the_real_mcp_client(project):
    import mcp

    tools = """
auth: [{header: X-Key}]
tools:
  add_customer:
    description: Adds one.
    input: {type: object, required: [email], properties: {email: {type: string}}}
    request: POST /v1/customers
  get_customer: {description: Gets one., request: "GET /v1/customers/{id}"}
  weather: {description: Says it., result: "Rain in {city}"}
"""
    project.write("world.yml", SHOP + tools)
    call = project.rollout()
    url = call.session.mcp_servers["world"]["url"]

    async def relay(request):
        reply = await call(f"{request.method} {url}", await request.read(), **request.headers)
        return web.Response(status=reply.status, body=reply.body, headers=reply.headers)

    app = web.Application()
    app.router.add_route("*", "/mcp", relay)
    async with TestServer(app) as server, mcp.Client(str(server.make_url("/mcp"))) as client:

        async def use(name, **arguments):
            result = await client.call_tool(name, arguments)
            return SimpleNamespace(text=result.content[0].text, failed=result.is_error)

        assert [tool.name for tool in (await client.list_tools()).tools] == [
            "add_customer",
            "get_customer",
            "weather",
        ]
        assert not (await use("add_customer", email="b@x.test")).failed
        assert json.loads((await use("get_customer", id="cus_2")).text)["email"] == "b@x.test"
        assert (await use("weather", city="Oslo")).text == "Rain in Oslo"
        assert (await use("add_customer", email=5)).failed
        assert (await use("get_customer", id="../x")).failed
    assert verdict(call, "customers", count=2).result == "pass"
