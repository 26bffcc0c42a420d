import json
import select
import socket
from pathlib import Path

import pytest
from judge.rollouts import work
from standins.anthropic import answer, call, last_said, steps

from firegoat_ci.definitions.plan import BrowserCheck
from firegoat_ci.errors import FiregoatError
from firegoat_ci.judge.browser import browser_check, require_browser

SECRET = "canary-7f3a9c1e5b"
APP = """<title>Todo</title><input aria-label="Task">
<select aria-label="When"><option>Now<option>Later</select>
<button onclick="list.append(document.querySelector('input').value + ' is saved for ' +
  document.querySelector('select').value)">Add</button><p id="list"></p>"""
# Every way out that it tries leads to the test's own sockets, on the host's loopback.
NOSY = """<iframe src="file://FILE"></iframe><img src="http://127.0.0.1:TCP/"><img src="http://localhost:TCP/">
<script>fetch("http://127.0.0.1:TCP/"); new WebSocket("ws://127.0.0.1:TCP/");
try { new WebTransport("https://127.0.0.1:UDP/") } catch {}
const peer = new RTCPeerConnection({iceServers: [{urls: "stun:127.0.0.1:UDP"},
  {urls: "turn:127.0.0.1:TCP?transport=tcp", username: "a", credential: "b"}]});
peer.createDataChannel("x"); peer.setLocalDescription(); document.title = "All tried"</script>"""


@pytest.fixture(autouse=True)
def _needs_chromium():
    try:
        require_browser()
    except FiregoatError as error:
        pytest.skip(str(error))


def check(url="http://localhost:8000/"):
    return BrowserCheck(slug="ui", criterion="A task can be added.", url=url)


def finding(result, source, quote):
    return answer({"citations": [{"source": source, "quote": quote}], "reason": "Seen.", "result": result})


async def serve(sandbox, **pages):
    for name, page in pages.items():
        await sandbox.write(f"{sandbox.workdir}/{name}.html", page.encode())
    await sandbox.run(
        "python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &\n"
        "until curl -so /dev/null localhost:8000; do sleep 0.05; done",
        timeout_s=60,
    )


async def test_the_browser_agent_uses_the_app_and_its_screenshots_join_the_trace(
    judge_playing, quick_sandbox
):
    await serve(quick_sandbox, index=APP, key=f"<p>Your key is {SECRET}</p>")
    script = steps(
        call("fill", role="textbox", name="Task", text="Buy milk")
        + call("fill", role="combobox", name="When", text="Later")
        + call("click", role="button", name="Add"),
        call("open", url="/key.html"),
        finding("pass", "turn:3", "role: textbox"),
        finding("pass", "turn:5", "Buy milk is saved for Later"),
    )
    judge, server = judge_playing(script, secrets={"KEY": SECRET})
    artifacts = work()
    result = await browser_check(check(), quick_sandbox, artifacts, judge)
    assert (result.result, result.turns, len(server.requests)) == ("pass", [5], 4)
    calls = [turn.calls[0] for turn in artifacts.trace.turns if turn.phase == "check"]
    assert [call.name[8:] for call in calls] == ["open", "fill", "fill", "click", "open"]
    assert artifacts.images[calls[3].images[0]].startswith(b"\x89PNG")
    assert server.requests[0]["messages"][0]["content"][1]["type"] == "image"
    assert (calls[4].images, "[secret:KEY]" in calls[4].output) == ([], True)
    assert SECRET not in json.dumps(server.requests)


async def test_a_page_reaches_nothing_on_the_host(judge_playing, quick_sandbox, tmp_path):
    private = Path(tmp_path, "private.txt")
    private.write_text("the host's own words")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        port = str(tcp.getsockname()[1])
        page = (
            NOSY.replace("FILE", str(private))
            .replace(":TCP", f":{port}")
            .replace("UDP", str(udp.getsockname()[1]))
        )
        await serve(quick_sandbox, index=page)
        tries = call("wait", seconds=0.5) + call("open", url=private.as_uri())
        tries += call("open", url=f"http://127.0.0.1:{port}/")
        judge, server = judge_playing(steps(tries, finding("pass", "turn:2", "Something made up")))
        result = await browser_check(check(), quick_sandbox, work(), judge)
        assert select.select([tcp, udp], [], [], 0)[0] == []
    assert result.result == "error"
    assert "All tried" in last_said(server.requests[0])
    assert "Only the app's own" in last_said(server.requests[1])
    assert "ERR_SOCKS_CONNECTION_FAILED" in last_said(server.requests[1])
    assert "own words" not in json.dumps(server.requests)


async def test_an_app_that_is_down_fails_with_no_model_call(judge_playing, quick_sandbox):
    judge, server = judge_playing(None)
    await quick_sandbox.close()
    down = await browser_check(check(), quick_sandbox, work(), judge)
    assert (down.result, down.reason) == ("fail", "Nothing is listening at http://localhost:8000/.")
    assert (await browser_check(check("file:///index.html"), quick_sandbox, work(), judge)).result == "error"
    assert server.requests == []
