"""What the Messages API refuses, and how it counts and caches a prompt."""

import hashlib
import re

import orjson

_SHORTEST_CACHED = 512
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"}
_KEYWORDS = {
    *(
        "type",
        "enum",
        "const",
        "anyOf",
        "allOf",
        "$ref",
        "$defs",
        "definitions",
        "$schema",
        "format",
        "pattern",
    ),
    *(
        "properties",
        "required",
        "additionalProperties",
        "items",
        "minItems",
        "title",
        "description",
        "default",
    ),
}
_BUILT_IN_TOOLS = {"bash_20250124": "bash", "text_editor_20250728": "str_replace_based_edit_tool"}


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def tokens(data):
    return len(data) // 4 + 1


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _is_old(model):
    """Before adaptive thinking, and before prefill was withdrawn."""
    return bool(re.search(r"-4-5|claude-3", model))


class Prompt:
    """A request as a chain of blocks, each with the hash and the token count of all up to it."""

    def __init__(self, body):
        self._hash = hashlib.sha256(body["model"].encode())
        self._prefixes = []
        self.marks = []  # (number of blocks, time to live)
        self.tokens = 0
        kind = (body.get("thinking") or {}).get("type")
        self.thinks = kind != "disabled" and (kind is not None or "-4-" not in body["model"])
        for tool in body.get("tools") or []:
            if not tool.get("defer_loading"):
                self._add("tool", tool)
        for block in blocks_of(body.get("system") or None):
            if not block["text"].startswith("x-anthropic-billing-header"):
                self._add("system", block)
        for number, message in enumerate(body["messages"]):
            for block in blocks_of(message["content"]):
                if block["type"] == "thinking":
                    signed = block["signature"] == self.sign(block["thinking"])
                    require(signed, f"messages.{number}: Invalid `signature` in `thinking` block")
                self._add(message["role"], block)
        if mark := body.get("cache_control"):
            self.marks.append((len(self._prefixes), mark.get("ttl", "5m")))

    def _add(self, role, block):
        if "cache_control" in block:
            block = dict(block)
            if mark := block.pop("cache_control"):
                self.marks.append((len(self._prefixes) + 1, mark.get("ttl", "5m")))
        data = orjson.dumps([role, block], option=orjson.OPT_SORT_KEYS)
        self._hash.update(data)
        self.tokens += 1500 if block.get("type") == "image" else tokens(data)
        self._prefixes.append((self._hash.digest(), self.tokens))

    def sign(self, thinking):
        """Covers the model, the tools, the system prompt and all earlier messages."""
        return hashlib.sha256(self._hash.digest() + thinking.encode()).hexdigest()

    def use_cache(self, cache):
        """The input counts. A mark finds what was cached up to 20 blocks before it."""
        sought = [prefix for end, _ in self.marks for prefix in self._prefixes[max(0, end - 21) : end]]
        read = cached = max((size for digest, size in sought if digest in cache), default=0)
        written = {"5m": 0, "1h": 0}
        for end, ttl in self.marks:
            digest, size = self._prefixes[end - 1]
            if size >= _SHORTEST_CACHED:
                cache.add(digest)
                written[ttl] += max(0, size - cached)
                cached = max(cached, size)
        return {
            "input_tokens": self.tokens - cached + 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": size for ttl, size in written.items()},
        }


def check_request(body, headers):
    """Returns the request's `Prompt`, or raises `Invalid`."""
    require("anthropic-version" in headers, "anthropic-version: header is required")
    for name in ("model", "max_tokens", "messages"):
        require(body.get(name), f"{name}: Field required")
    require(body["max_tokens"] <= 128_000, "max_tokens: must be at most 128000")
    for name in ("temperature", "top_p", "top_k", "output_format"):
        require(name not in body, f"{name}: Extra inputs are not permitted")
    _check_settings(body)
    _check_tools(body.get("tools") or [])
    if form := (body.get("output_config") or {}).get("format"):
        require(form["type"] == "json_schema", "output_config.format.type: must be json_schema")
        _check_schema(form["schema"], form["schema"])
    _check_blocks(blocks_of(body.get("system") or None), "system")
    _check_messages(body["messages"], body["model"])
    prompt = Prompt(body)
    require(len(prompt.marks) <= 4, "A maximum of 4 blocks with cache_control may be provided")
    require(prompt.tokens <= 1_000_000, f"prompt is too long: {prompt.tokens} tokens > 1000000 maximum")
    return prompt


def _check_settings(body):
    model, thinking = body["model"], (body.get("thinking") or {}).get("type")
    if re.search(r"(opus|sonnet)-5-[56]|fable-5-[12]", model):
        forced = (body.get("tool_choice") or {}).get("type") in ("any", "tool")
        require(not forced, "tool_choice: forced tool use is not supported for this model")
    if re.search(r"opus-5-[56]|sonnet-5-6|fable", model):
        require(thinking in (None, "adaptive"), f"thinking.type: {thinking} is not supported for this model")
    require(thinking != "adaptive" or not _is_old(model), "adaptive thinking is not supported on this model")
    effort = (body.get("output_config") or {}).get("effort")
    require(effort in (None, "low", "medium", "high", "xhigh", "max"), "output_config.effort: unknown value")


def _check_tools(tools):
    names = [tool["name"] for tool in tools]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for tool in tools:
        require(re.fullmatch(r"[\w-]{1,128}", tool["name"], re.ASCII), f"tools: bad name {tool['name']!r}")
        if tool.get("type", "custom") != "custom":
            require(
                _BUILT_IN_TOOLS.get(tool["type"], tool["name"]) == tool["name"],
                "tools: wrong name for its type",
            )
            continue
        schema = tool["input_schema"]
        require(schema.get("type") == "object", "tools: input_schema.type must be object")
        require(
            not schema.keys() & {"oneOf", "allOf", "anyOf"},
            "tools: input_schema does not support oneOf, allOf, or anyOf at the top level",
        )
        if tool.get("strict"):
            _check_schema(schema, schema)


def _check_schema(schema, root, inside=()):
    for keyword in schema:
        require(keyword in _KEYWORDS, f"schema: {keyword!r} is not supported")
    require(schema.get("minItems", 0) <= 1, "schema: 'minItems' above 1 is not supported")
    require(schema.get("format", "date") in _FORMATS, "schema: that format is not supported")
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "schema: 'additionalProperties' must be false")
    if reference := schema.get("$ref"):
        require(reference not in inside and reference != "#", "schema: recursion is not supported")
        _, folder, name = reference.split("/")
        _check_schema(root[folder][name], root, (*inside, reference))
    items = [schema["items"]] if "items" in schema else []
    for part in (
        *schema.get("properties", {}).values(),
        *schema.get("anyOf", ()),
        *schema.get("allOf", ()),
        *items,
    ):
        _check_schema(part, root, inside)


def _check_messages(messages, model):
    open_calls, seen = set(), set()
    for number, message in enumerate(messages):
        place, role, blocks = f"messages.{number}", message["role"], blocks_of(message["content"])
        require(role in ("user", "assistant", "system"), f"{place}: unknown role")
        if role == "system":
            continue
        require(blocks, f"{place}: all messages must have non-empty content")
        _check_blocks(blocks, place)
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(
            set(results) <= open_calls, f"{place}: unexpected `tool_use_id` found in `tool_result` blocks"
        )
        require(
            len(results) == len(open_calls) == len(set(results))
            and all(block["type"] == "tool_result" for block in blocks[: len(results)]),
            f"{place}: `tool_use` ids were found without `tool_result` blocks immediately after",
        )
        open_calls = {block["id"] for block in blocks if block["type"] == "tool_use"}
        require(not open_calls & seen, f"{place}: `tool_use` ids must be unique")
        seen |= open_calls
    require(not open_calls, "`tool_use` ids were found without `tool_result` blocks immediately after")
    prefilled = messages[-1]["role"] == "assistant"
    require(not prefilled or _is_old(model), "This model does not support assistant message prefill")


def _check_blocks(blocks, place):
    for block in blocks:
        if block["type"] == "text":
            require(block["text"].strip(), f"{place}: text content blocks must contain non-whitespace text")
        elif block["type"] == "tool_result":
            content = block.get("content")
            require(
                content or not block.get("is_error"),
                f"{place}: content cannot be empty if `is_error` is true",
            )
            if not isinstance(content, str):
                _check_blocks(content or [], place)
