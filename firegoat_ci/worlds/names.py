"""What the name of a field, header or cookie says about its value."""

import re
from functools import lru_cache
from typing import Literal

PLACEHOLDER = "REDACTED"  # stands for any secret, and is valid in a URL, a header and a cookie
# For clients that decode their token: {"alg":"HS256","typ":"JWT"} and {"sub":"REDACTED","exp":4102444800}.
JWT_PLACEHOLDER = (
    "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiJSRURBQ1RFRCIsImV4cCI6NDEwMjQ0NDgwMH0.REDACTED"
)

Meaning = Literal["secret", "own id", "id", "time", "text", "name", "expression", "exact", "plain"]

_PAGING = r"page|next|prev|previous|continuation|cursor|sync|pagination|paging|resume|marker|skip|delta"
# The first that fits wins. Names are in snake case by now.
_MEANINGS: tuple[tuple[Meaning, str], ...] = (
    ("exact", rf"(.*_)?({_PAGING})_?(token|id|key)|(.*_)?(cursor|after|before|version|offset|etag)"),
    ("own id", r"(.*_)?(idempotency_(key|token)|request_id|correlation_id|trace_id|external_id|nonce)"),
    (
        "secret",
        r".*(token|secret|password|passwd|passphrase|passcode|apikey|jwt|sessionid|sessid|csrf|xsrf)(_?\d)?"
        r"|(.*_)?(pass|pwd?|pin|otp|totp|cvv|cvc|sig|signature|auth|authorization|authentication|bearer"
        r"|credentials?|cookies?|session|sid|assertion|saml_response|card_number|oauth)"
        r"|(.*_)?(api|access|secret|private|auth|app|application|client|license|subscription|signing|session"
        r"|encryption|master|admin|account|consumer|functions|security|service|write)_keys?"
        r"|(.*_)?(session_id|access_key_id|code_verifier|password_\w+|(secret|token)_(value|string))"
        r"|(.*_)?(auth|authorization|device|recovery|backup|verification|mfa)_codes?"
        r"|(.*_)?(secrets|passwords|(access|refresh|api|auth)_tokens)",
    ),
    ("own id", r"id|uuid|guid|code_challenge"),
    ("id", r".*_(ids?|uuid|guid|gid|uid)|ids|uid"),
    (
        "time",
        r"|t|ts|now|start|end|from|to|since|until|created|updated|modified|expires|exp|iat"
        r"|.*(time|timestamp|date)|.*_(at|ts|on)",
    ),
    (
        "expression",
        r"(.*_)?(q|query|queries|filters?|where|search|sql|jql|cql|soql|expr|expression|statement|match"
        r"|selector|command|cmd|script|code|sort|order_by|select|fields|scopes?|pattern|regex)",
    ),
    (
        "exact",
        r"(.*_)?(status|state|type|kind|mode|action|method|op|operation|event|role|model|stage|priority"
        r"|category|plan|country|(operation|method|tool|function|event|field|metric|table|model|type)_name)",
    ),
    (
        "text",
        r"(.*_)?(text|message|msg|body|content|description|comment|notes?|summary|subject|caption|bio"
        r"|memo|prompt|html|markdown|details|feedback)",
    ),
    ("name", r"(.*_)?(name|title|email|nickname)"),
)
# Cookies that say nothing of who is asking: analytics, load balancers, consent and taste.
_IDLE_COOKIE = re.compile(
    r"_ga.*|_gid|_gcl.*|_fb[pc]|__utm.*|_hj.*|_uet.*|_cl[cs]k|_pk_.*|__hs.*|hubspotutk|ajs_.*|amp_.*|mp_.*"
    r"|ph_.*|intercom-.*|__stripe_.*|_?_cf.*|cf_.*|awsalb.*|optanon.*|.*consent.*|.*theme.*|.*locale|lang.*"
    r"|tz|timezone",
    re.IGNORECASE,
)
_SESSION_COOKIE = re.compile(r"sess|sid$|auth|token|jwt|login|remember", re.IGNORECASE)
_MAYBE_SECRET = re.compile(
    r"code|appid|(?!.*(publi|partition|sort|cache|object|primary|foreign|dedup|file|row|range)).*key",
    re.IGNORECASE,
)
_CSRF = re.compile(r"[cx]srf", re.IGNORECASE)


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name[-200:])
    snake = re.sub(r"[\W_]+", "_", spaced).strip("_").lower()
    return next((found for found, pattern in _MEANINGS if re.fullmatch(pattern, snake)), "plain")


def is_secret(name: str, value: str) -> bool:
    """`code` and `acme_key` are secrets only where the value looks made by a machine."""
    if meaning(name) not in ("plain", "expression"):
        return meaning(name) == "secret"
    return looks_random(value) and bool(_MAYBE_SECRET.fullmatch(name[-200:]))


def looks_random(value: str) -> bool:
    if len(value) < 16 or not re.fullmatch(r"[\w.~+/=:%-]+", value):
        return False
    runs = re.findall(r"[A-Za-z0-9]{8,}", value)
    return any(not run.isdigit() and not re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+", run) for run in runs)


def is_credential_header(name: str) -> bool:
    return name not in ("cookie", "proxy-authorization") and (
        meaning(name) == "secret" or (name.endswith("-key") and meaning(name) == "plain")
    )


def is_idle(cookie: str) -> bool:
    return bool(_IDLE_COOKIE.fullmatch(cookie))


def identifying_cookies(names: list[str]) -> list[str]:
    """Those that may be what a server knew its caller by, the likeliest alone if there are any."""
    return [name for name in names if _SESSION_COOKIE.search(name) and not _CSRF.search(name)] or names


def cookies_of(header: str) -> dict[str, str]:
    parts = (part.partition("=") for part in header.split(";"))
    return {name.strip(): value.strip() for name, equals, value in parts if equals}
