import base64
import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.records.trace import ToolCall, Trace
from firegoat_ci.redaction import Redactor

SECRETS = st.text(st.characters(min_codepoint=33, max_codepoint=0x2FF, categories="LNPS"), min_size=12)


@given(SECRETS, st.binary(max_size=90), st.binary(max_size=5))
def test_no_common_encoding_survives(secret, before, after):
    redactor, raw = Redactor({"KEY": secret}), secret.encode()
    for form in (secret, quote(secret, safe=""), html.escape(secret), json.dumps(secret)[1:-1], raw.hex()):
        assert redactor.text(f"\0{form}\0") == "\0[secret:KEY]\0"
    for encode in (base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
        text = encode(before + raw + after).decode()
        redacted = redactor.text(text)
        assert len(redacted.replace("[secret:KEY]", "")) <= len(text) - len(raw)
        assert redactor.text(redacted) == redacted


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("only second-line here", "only [secret:PEM] here"),
        ("postgres://app:p@ss@db/x", "postgres://app:[secret:password]@db/x"),
        ("postgres://app:${PASS}@db http://h:80/a@b", "postgres://app:${PASS}@db http://h:80/a@b"),
        ("key=ghp_" + "a1" * 18, "key=[secret:token]"),
        ("acme_123 and the secret word", "[secret:redacted] and the [secret:WORD] word"),
    ],
)
def test_shapes_patterns_and_lines(text, expected):
    redactor = Redactor({"PEM": "first-line\nsecond-line\n"}, [r"acme_\d+"]).with_secrets({"WORD": "secret"})
    assert redactor.text(text) == redactor.text(expected) == expected


def test_a_short_secret_leaves_structure_whole():
    redactor, trace = Redactor({"A": "api", "B": "canary-value"}), Trace(harness="command")
    trace.add("agent", "api rapid", calls=[ToolCall(id="api", name="api", arguments={"canary-value": "api"})])
    sent = Exchange(phase="agent", route="preview", host="api.acme.com", port=443, target="/api?k=api")
    clean = redactor.artifacts(Artifacts(trace, [sent], "+canary-value"))
    turn = clean.trace.turns[0]
    assert (turn.text, turn.calls[0].name, clean.diff) == ("[secret:A] rapid", "api", "+[secret:B]")
    assert turn.calls[0].arguments == {"[secret:B]": "[secret:A]"}
    assert (clean.network[0].host, clean.network[0].target) == ("api.acme.com", "/api?k=[secret:A]")
    rollout = redactor.rollout(Rollout(id="api", lane="api", slot=0, cause="bad api"))
    assert (rollout.id, rollout.lane, rollout.cause) == ("api", "api", "bad [secret:A]")
