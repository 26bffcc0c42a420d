"""Other tests are only as strict as the stand-in is."""

import anthropic
import pytest
from standins import anthropic as api

from firegoat_ci.models.stream import StreamedMessage

MARK = {"type": "ephemeral"}
ASKED = {"role": "user", "content": "Hello"}
CALLED = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "bash", "input": {}}]}
HELLO = {"model": "claude-sonnet-5-6", "max_tokens": 1000, "messages": [ASKED]}


@pytest.fixture(scope="module")
def sdk():
    with (
        api.ModelServer(api.steps(api.say("Hi there", thinking="Hm") + api.bash("ls"), "Bye")) as server,
        anthropic.Anthropic(api_key=api.KEY, base_url=server.url, max_retries=0) as client,
    ):
        yield client


def form(**field):
    schema = {"type": "object", "properties": {"x": field}, "additionalProperties": False}
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"temperature": 0}, "temperature"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"thinking": {"type": "disabled"}}, "thinking"),
        ({"messages": [ASKED, {"role": "assistant", "content": "{"}]}, "prefill"),
        ({"messages": [ASKED, CALLED, ASKED]}, "without `tool_result`"),
        (
            {"messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}]},
            "unexpected",
        ),
        ({"messages": [{"role": "user", "content": " "}]}, "non-whitespace"),
        ({"system": [{"type": "text", "text": "a", "cache_control": MARK}] * 5}, "maximum of 4"),
        (form(type="integer", minimum=1), "minimum"),
        (form(type="object"), "additionalProperties"),
        (form(**{"$ref": "#"}), "recursion"),
    ],
)
def test_it_refuses_what_the_real_api_refuses(sdk, change, complaint):
    with pytest.raises(anthropic.BadRequestError, match=complaint):
        sdk.messages.create(**HELLO, extra_body=change)


def test_signatures_and_the_cache_hold_only_for_an_unchanged_history(sdk):
    settings = {**HELLO, "system": "Be brief. " * 300, "cache_control": MARK}
    first = sdk.messages.create(**settings)
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "a"}
    settings["messages"] = [ASKED, first.to_param(), {"role": "user", "content": [result]}]
    second = sdk.messages.create(**settings)
    assert second.usage.cache_read_input_tokens == first.usage.cache_creation_input_tokens > 512
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        sdk.messages.create(**{**settings, "system": "Another"})


def test_the_key_may_come_in_either_header(sdk):
    stranger = sdk.with_options(api_key="wrong")
    assert stranger.messages.create(**HELLO, extra_headers={"x-api-key": api.KEY}).stop_reason == "tool_use"
    with pytest.raises(anthropic.AuthenticationError):
        stranger.messages.create(**HELLO)


def test_our_reader_and_the_sdks_agree_on_a_stream(sdk):
    def without_ids(message):
        return (
            [{**block, "id": None} for block in message["content"]],
            message["usage"],
            message["stop_reason"],
        )

    settings = {**HELLO, "thinking": {"type": "adaptive", "display": "summarized"}}
    with sdk.messages.stream(**settings) as stream:
        theirs = stream.get_final_message().to_dict(exclude_none=True)
    with sdk.messages.with_streaming_response.create(**settings, stream=True) as response:
        ours = StreamedMessage()
        ours.read(response.read().replace(b"\n", b"\r\n"))
    assert ours.whole and without_ids(ours.message) == without_ids(theirs)
