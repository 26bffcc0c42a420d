"""A stand-in for the Messages API, which answers from a script and refuses what the real one refuses.

    with ModelServer(steps(bash("ls"), "All done.")) as server:
        firegoat("run", cwd=repo, env=server.env)

A script takes a request's body and returns a `Reply`, a `Failure`, or a string to say. It runs in the
request's own thread, so it may block. If it raises, the request gets a 400 and leaving the block raises.
As with the real models, a reply starts with a signed thinking block, whose text is empty unless asked for.
"""

import itertools
import random
import socket
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
from standins.anthropic_rules import Invalid, Prompt, blocks_of, check_request, tokens

KEY = "sk-ant-api03-standin-0123456789abcdefghijklmnopqrstuvwxyz"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple = ()  # (tool's name, input) pairs
    thinking: str = ""
    stop_reason: str | None = None  # `tool_use` if it has calls, else `end_turn`
    output_tokens: int | None = None  # by its length if unset
    breaks: str | None = None  # `event`, `cut` or `early`: how it fails after its first block

    def __add__(self, other):
        """`say("Looking.") + bash("ls") + bash("pwd")` is one reply."""
        return replace(self, text=self.text + other.text, calls=(*self.calls, *other.calls))


@dataclass(frozen=True)
class Failure:
    status: int
    message: str = ""
    headers: dict = field(default_factory=dict)


def say(text, thinking=""):
    return Reply(text=text, thinking=thinking)


def answer(value):
    """Structured output."""
    return Reply(text=orjson.dumps(value).decode())


def call(name, arguments=None, /, **more):
    return Reply(calls=((name, {**(arguments or {}), **more}),))


def bash(command):
    """A call to the builtin agent's shell. Claude Code's is `call("Bash", command=...)`."""
    return call("bash", command=command)


def rate_limited(retry_after=0):
    return Failure(429, "Too many requests", {"retry-after": str(retry_after)})


UNAUTHORIZED = Failure(401, "invalid x-api-key")
OVERLOADED = Failure(529, "Overloaded")
PROMPT_TOO_LONG = Failure(400, "prompt is too long: 1000001 tokens > 1000000 maximum")
ERROR_EVENT = Reply("Half a", breaks="event")
CUT_STREAM = Reply("Half a", breaks="cut")
ENDS_EARLY = Reply("Half a", breaks="early")
SCHEMA_FAILED = Reply("{", stop_reason="schema_enforcement_failed")
REFUSAL = Reply(stop_reason="refusal")
CONTEXT_EXCEEDED = Reply("Half a", stop_reason="model_context_window_exceeded")


def steps(*script):
    """Plays each conversation by its own length, then repeats the last step. A step may be a script."""
    return lambda body: _play(script, sum(m["role"] == "assistant" for m in body["messages"]), body)


def in_order(*script):
    """Plays the steps as requests arrive, retries included, then repeats the last."""
    arrivals = itertools.count()
    return lambda body: _play(script, next(arrivals), body)


def flaky(script, rate=0.3, failures=None, seed=0):
    """Fails that share of requests, by default with a 429, a 529 or a broken stream."""
    dice = random.Random(seed)
    failures = failures or (rate_limited(), OVERLOADED, ERROR_EVENT, CUT_STREAM, ENDS_EARLY)
    return lambda body: dice.choice(failures) if dice.random() < rate else script(body)


def _play(script, index, body):
    step = script[min(index, len(script) - 1)]
    return step(body) if callable(step) else step


def text_of(content):
    """All the text in a system prompt or in a message's content, tool results included."""
    return "\n".join(
        block["text"] if block["type"] == "text" else text_of(block.get("content"))
        for block in blocks_of(content)
        if block["type"] in ("text", "tool_result")
    )


def last_said(body):
    """The text of the last user message: a prompt, an answer or tool results."""
    return text_of(next(m for m in reversed(body["messages"]) if m["role"] == "user")["content"])


class ModelServer:
    def __init__(self, script, *, key=KEY, port=0, keep_requests=True):
        self.script = script
        self.key = key
        self.requests = []  # the bodies that reached the script
        self.headers = []  # of those requests, with names in lower case
        self.rejected = []  # why each request that broke a rule was refused
        self.usage = defaultdict(Counter)  # by model: the counts that it reported, under the API's names
        self._keep_requests = keep_requests
        self._cache = set()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._crashes = []
        self._http = _Server(("127.0.0.1", port), _Handler)
        self._http.model, self._http.connections = self, set()
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": key,
            "FIREGOAT_RETRY_SECONDS": "0.002",
        }

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._crashes:
            raise self._crashes[0]

    def _respond(self, path, headers, raw):
        """A `Failure`, or the body to send and the `Reply` behind it."""
        if headers.get("x-api-key") != self.key and headers.get("authorization") != f"Bearer {self.key}":
            return UNAUTHORIZED
        if path not in ("/v1/messages", "/v1/messages/count_tokens"):
            return Failure(404, "Not found")
        try:
            body = orjson.loads(raw)
            if path.endswith("count_tokens"):
                return {"input_tokens": Prompt(body).tokens}, Reply(), False
            prompt = check_request(body, headers)
        except (Invalid, ValueError, LookupError, TypeError, AttributeError) as error:
            self.rejected.append(str(error) if isinstance(error, Invalid) else f"malformed: {error!r}")
            return Failure(400, self.rejected[-1])
        if self._keep_requests:
            with self._lock:
                self.requests.append(body)
                self.headers.append(headers)
        try:
            reply = self.script(body)
        except Exception as error:
            self._crashes.append(error)
            return Failure(400, f"The stand-in's script raised {error!r}")
        if isinstance(reply, Failure):
            return reply
        reply = say(reply) if isinstance(reply, str) else reply
        if reply.breaks == "event" and not body.get("stream"):
            return OVERLOADED
        return self._message(body, prompt, reply), reply, bool(body.get("stream"))

    def _message(self, body, prompt, reply):
        shown = (body.get("thinking") or {}).get("display") in ("summarized", "updates")
        thinking = reply.thinking if shown else ""
        content = [{"type": "thinking", "thinking": thinking, "signature": prompt.sign(thinking)}]
        if reply.stop_reason == "refusal" or not prompt.thinks:
            content = []
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for name, arguments in reply.calls:
            content.append(
                {"type": "tool_use", "id": f"toolu_{next(self._ids):08}", "name": name, "input": arguments}
            )
        written = reply.output_tokens or tokens(orjson.dumps([reply.text, reply.thinking, reply.calls]))
        with self._lock:
            usage = {**prompt.use_cache(self._cache), "output_tokens": 1 if reply.breaks else written}
            if body.get("stream") or not reply.breaks:
                self.usage[body["model"]].update({k: v for k, v in usage.items() if isinstance(v, int)})
        refused = {"type": "refusal", "category": "cyber", "explanation": None}
        return {
            "id": f"msg_{next(self._ids):08}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reply.stop_reason or ("tool_use" if reply.calls else "end_turn"),
            "stop_sequence": None,
            "stop_details": refused if reply.stop_reason == "refusal" else None,
            "usage": usage,
        }


def _error(failure):
    kind = _ERROR_TYPES.get(failure.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": failure.message or kind}}


def _events(message, breaks):
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details")}
    start = {**message, **dict.fromkeys(ending), "content": []}
    yield {"type": "message_start", "message": {**start, "usage": {**message["usage"], "output_tokens": 1}}}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for kind, name, piece in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}
        yield {"type": "content_block_stop", "index": index}
        if breaks:
            break
    if breaks == "event":
        yield _error(OVERLOADED)
    elif not breaks:
        yield {
            "type": "message_delta",
            "delta": ending,
            "usage": {"output_tokens": message["usage"]["output_tokens"]},
        }
        yield {"type": "message_stop"}


def _in_pieces(block):
    def halves(kind, name, text):
        return [(kind, name, half) for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]

    if block["type"] == "text":
        return {"text": ""}, halves("text_delta", "text", block["text"])
    if block["type"] == "tool_use":
        return {"input": {}}, halves(
            "input_json_delta", "partial_json", orjson.dumps(block["input"]).decode()
        )
    signature = ("signature_delta", "signature", block["signature"])
    return {"thinking": "", "signature": ""}, [
        *halves("thinking_delta", "thinking", block["thinking"]),
        signature,
    ]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        outcome = self.server.model._respond(self.path.partition("?")[0], headers, self._body(headers))
        if isinstance(outcome, Failure):
            return self._send(
                outcome.status, "application/json", orjson.dumps(_error(outcome)), outcome.headers
            )
        message, reply, streamed = outcome
        if not streamed:
            return self._send(200, "application/json", orjson.dumps(message), cut=bool(reply.breaks))
        events = _events(message, reply.breaks)
        stream = b"".join(b"event: %s\ndata: %s\n\n" % (e["type"].encode(), orjson.dumps(e)) for e in events)
        return self._send(200, "text/event-stream", stream, cut=reply.breaks == "cut")

    def _body(self, headers):
        if headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, status, content_type, payload, headers=None, cut=False):
        headers = {"content-type": content_type, "request-id": "req_standin", **(headers or {})}
        if content_type == "text/event-stream":
            headers["transfer-encoding"] = "chunked"
            payload = b"%x\r\n%s\r\n%s" % (len(payload), payload, b"" if cut else b"0\r\n\r\n")
        else:
            headers["content-length"] = len(payload)
            payload = payload[: len(payload) // 2] if cut else payload
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} Stand-in\r\n{head}\r\n".encode() + payload)
        self.close_connection = self.close_connection or cut

    def log_message(self, *_):
        pass
