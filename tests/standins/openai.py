"""A scripted stand-in for OpenAI's Responses and Chat Completions APIs, on loopback."""

import itertools
import json
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-proj-standin-5f0c1e7a9b3d4c68a2e4f6b8d0c2a4e6"
MODELS = ("gpt-6.2-sol", "gpt-6.2-astra", "gpt-6.1-terra", "gpt-5.5")
CALLS = ("function_call", "custom_tool_call")
_ids = itertools.count(1)


@dataclass
class Failure:
    """An HTTP error or, with `status=200`, a stream that ends in `response.failed`."""

    status: int
    code: str = "server_error"
    message: str = "The stand-in refused."
    headers: dict = field(default_factory=dict)


@dataclass
class Cut:
    """A reply that stops short: the connection drops or, if `clean`, the body just ends."""

    clean: bool = False


def say(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": content}


def think(text):
    return {
        "type": "reasoning",
        "id": f"rs_{next(_ids)}",
        "summary": [{"type": "summary_text", "text": text}],
    }


def function(name, arguments, namespace=None):
    call = {"type": "function_call", "call_id": f"call_{next(_ids)}", "name": name}
    return call | {"arguments": json.dumps(arguments)} | ({"namespace": namespace} if namespace else {})


def code(source):
    return {"type": "custom_tool_call", "call_id": f"call_{next(_ids)}", "name": "exec", "input": source}


def use(body, name, **arguments):
    """A call of one of Codex's tools, in whichever of its two protocols the request speaks."""
    if "tools" not in body:
        return code(f"text(await tools.{name}({json.dumps(arguments)}))")
    namespace, _, tool = name.rpartition("__")
    return function(tool, arguments, namespace)


def _mistake(path, body):
    """What the real API refuses."""
    if body.get("model") not in MODELS:
        return Failure(404, "model_not_found", f"The model `{body.get('model')}` does not exist.")
    needed = "input" if path == "/v1/responses" else "messages"
    if needed not in body:
        return Failure(400, "missing_required_parameter", f"Missing required parameter: '{needed}'.")
    if "stream_options" in body and not body.get("stream"):
        return Failure(400, "invalid_value", "'stream_options' is only allowed when 'stream' is enabled.")
    items = body["input"] if isinstance(body.get("input"), list) else []
    asked = {item["call_id"] for item in items if item.get("type") in CALLS}
    answered = {item.get("call_id") for item in items if item.get("type", "").endswith("_output")}
    if missing := asked - answered:
        return Failure(400, "invalid_value", f"No tool output found for call {min(missing)}.")
    return None


class OpenAIServer:
    """`script(body)` returns text, a list of output items, a `Failure` or a `Cut`."""

    def __init__(self, script):
        self.script = script
        self.requests = []  # bodies
        self.received = []  # (path, headers, bytes)
        self.usage = Counter()  # of whole replies; `input_tokens` includes `cached_tokens`
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY, "FIREGOAT_RETRY_SECONDS": "0.002"}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def bill(self, size):
        tokens = {"input_tokens": size // 4 + 8, "cached_tokens": size // 8, "output_tokens": 25}
        with self._lock:
            self.usage.update(tokens)
        return tokens.values()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        standin = self.server.standin
        raw = self.rfile.read(int(self.headers["content-length"]))
        standin.received.append((self.path, self.headers, raw))
        key = self.headers.get("authorization", "").removeprefix("Bearer ")
        if key != KEY:
            return self._fail(Failure(401, "invalid_api_key", f"Incorrect API key provided: {key}."))
        if self.path not in ("/v1/responses", "/v1/chat/completions"):
            return self._fail(Failure(404, "unknown_url", f"Invalid URL (POST {self.path})"))
        body = json.loads(raw)
        standin.requests.append(body)
        reply = _mistake(self.path, body) or standin.script(body)
        if isinstance(reply, Failure):
            return self._fail(reply)
        if isinstance(reply, Cut):
            start = _events([{"type": "response.created", "response": {"id": "resp_cut"}}])
            return self._send(
                200, start if body.get("stream") else b'{"id": ', promised=0 if reply.clean else 9
            )
        items = [say(reply)] if isinstance(reply, str) else reply
        form = _response if self.path == "/v1/responses" else _completion
        return self._send(200, form(body, items, *standin.bill(len(raw))))

    def _fail(self, failure):
        kind = "invalid_request_error" if 400 <= failure.status < 429 else failure.code
        error = {"message": failure.message, "type": kind, "param": None, "code": failure.code}
        if failure.status == 200:
            response = {"id": "resp_failed", "status": "failed", "error": error, "usage": None}
            return self._send(200, _events([{"type": "response.failed", "response": response}]))
        return self._send(failure.status, json.dumps({"error": error}).encode(), failure.headers)

    def _send(self, status, content, headers=None, promised=0):
        self.send_response(status)
        self.send_header("content-type", "application/json" if content[:1] == b"{" else "text/event-stream")
        self.send_header("content-length", str(len(content) + promised))
        self.send_header("openai-organization", "org-standin")
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        self.close_connection = bool(promised)


def _events(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def _response(body, items, read, cached, written):
    usage = {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": read + written,
    }
    start = {"id": f"resp_{next(_ids)}", "object": "response", "model": body["model"], "usage": None}
    whole = start | {"status": "completed", "error": None, "output": items, "usage": usage}
    if not body.get("stream"):
        return json.dumps(whole).encode()
    done = [{"type": "response.output_item.done", "output_index": n, "item": x} for n, x in enumerate(items)]
    return _events(
        [
            {"type": "response.created", "response": start},
            *done,
            {"type": "response.completed", "response": whole},
        ]
    )


def _completion(body, items, read, cached, written):
    usage = {
        "prompt_tokens": read,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens": written,
        "total_tokens": read + written,
    }
    message = {"role": "assistant", "content": "".join(item["content"][0]["text"] for item in items)}
    start = {"id": f"chatcmpl-{next(_ids)}", "object": "chat.completion", "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return json.dumps(start | {"choices": [choice], "usage": usage}).encode()
    start["object"] = "chat.completion.chunk"
    chunks = [
        start | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        start | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    ]
    # A stream says what it cost only when asked to.
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append(start | {"choices": [], "usage": usage})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]).encode()
