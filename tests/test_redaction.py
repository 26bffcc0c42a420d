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


@pytest.mark.parametrize("margin", ["+", "-", " ", "    12\t", "3:"])
def test_a_long_secret_is_found_across_the_lines_of_a_diff_or_a_listing(margin):
    secret = "0123456789abcdef" * 4 + "fedcba9876543210"
    for wrapped in (base64.encodebytes(secret.encode()).decode(), f"{secret[:50]}\n{secret[50:]}"):
        text = "".join(f"\n{margin}{line}" for line in wrapped.splitlines())
        assert Redactor({"KEY": secret}).text(text) == f"\n{margin}[secret:KEY]"


def test_a_private_key_that_a_diff_removes_is_hidden():
    lines = ["-----BEGIN PRIVATE KEY-----", "A" * 64, "B" * 64, "-----END PRIVATE KEY-----"]
    assert Redactor().text("".join(f"-{line}\n" for line in lines)) == "-[secret:private-key]\n"


def test_what_is_not_shown_cannot_split_a_secret():
    redactor = Redactor({"KEY": "canary-7f3a"})
    assert redactor.text("is \x1b[01;31m\x1b[Kcanary\x1b[m\x1b[K-7f3a") == "is [secret:KEY]"
    assert redactor.text("canary-7f3a".encode("utf-16-le").decode()) == "[secret:KEY]"
    assert redactor.text("\x1b[1mno secret\r\n") == "\x1b[1mno secret\r\n"
