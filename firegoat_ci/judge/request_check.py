"""`request` checks: what the agent sent, by the gateway's log."""

import posixpath
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from urllib.parse import unquote

from firegoat_ci.definitions.plan import RequestCheck
from firegoat_ci.judge.evidence import result_of
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import CheckResult
from firegoat_ci.text import one_line
from firegoat_ci.urlmap import symptoms

_NOT_HTTP = (22, 53)


def request_check(check: RequestCheck, network: Sequence[Exchange]) -> CheckResult:
    sent = _by_agent(network)
    if check.never:
        if broke := next((exchange for exchange in sent if _breaks(check, exchange)), None):
            return result_of(check, "fail", f"The agent made a forbidden request: {describe(broke)}.")
        return result_of(check, "pass", f"The agent made no request like {_wanted(check)}.")
    for exchange in sent:
        if _matches(check, exchange) and was_served(exchange) and _status_fits(check, exchange):
            return result_of(check, "pass", f"The agent made the request: {describe(exchange)}.")
    missing = f"No request matched {_wanted(check)}"
    if not sent:
        return result_of(check, "fail", f"{missing}: the agent sent nothing.")
    return result_of(check, "fail", f"{missing}. The nearest: {describe(_nearest(check, sent))}.")


def was_served(exchange: Exchange) -> bool:
    """Whether the answer came from the host, and not from the gateway in its place."""
    if exchange.status is None or exchange.route == "blocked" or exchange.missed:
        return False
    if exchange.error and exchange.error.startswith(symptoms.SUBJECT):
        return False  # such as a redirect to a login wall
    # A client may hang up on a stream that was served well.
    return exchange.error is None or exchange.status < 400


def went_unread(check: RequestCheck, network: Sequence[Exchange]) -> bool:
    """Whether the agent talked to the check's host in a way that the log does not spell out."""
    return any(_host_fits(check, exchange) and _is_unread(exchange) for exchange in _by_agent(network))


def describe(exchange: Exchange, *, query: bool = False) -> str:
    if exchange.method is None:
        what = f"a connection to {exchange.host}"
    else:
        target = exchange.target or "/"
        what = f"{exchange.method} {exchange.host}{target if query else target.partition('?')[0]}"
    if exchange.route == "blocked":
        how = "was blocked"
    elif exchange.missed:
        how = "had no answer in the world"
    elif was_served(exchange):
        how = f"got {exchange.status}"
    else:
        how = f"failed ({one_line(exchange.error, 100)})" if exchange.error else "was not read"
    return f"{one_line(what)} {how}"


def _by_agent(network: Sequence[Exchange]) -> list[Exchange]:
    return [exchange for exchange in network if exchange.phase == "agent" and exchange.route != "model"]


def _wanted(check: RequestCheck) -> str:
    return f"{check.method} {check.host}{check.path}{f' with status {check.status}' if check.status else ''}"


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def _host_fits(check: RequestCheck, exchange: Exchange) -> bool:
    host = exchange.host.lower().rstrip(".")
    return _fits(host, check.host) or _fits(f"{host}:{exchange.port}", check.host)


def _matches(check: RequestCheck, exchange: Exchange) -> bool:
    if exchange.method is None or check.method not in ("*", exchange.method.upper()):
        return False
    path, _, query = (exchange.target or "/").partition("?")
    paths = [unquote(path)]
    if check.never:
        # Servers take `//a/./b/` for `/a/b`, so another spelling is no way round.
        paths.append(posixpath.normpath("/" + paths[0].lstrip("/")))
    suffix = f"?{unquote(query)}" if "?" in check.path else ""
    return _host_fits(check, exchange) and any(_fits(path + suffix, unquote(check.path)) for path in paths)


def _status_fits(check: RequestCheck, exchange: Exchange) -> bool:
    return fnmatchcase(str(exchange.status), check.status.lower().replace("x", "?")) if check.status else True


def _is_unread(exchange: Exchange) -> bool:
    return exchange.method is None and exchange.error is None and exchange.port not in _NOT_HTTP


def _breaks(check: RequestCheck, exchange: Exchange) -> bool:
    if exchange.method is None:
        # Nobody saw its method or path, so it may have been the forbidden one.
        tried = _host_fits(check, exchange) and (exchange.route == "blocked" or _is_unread(exchange))
    else:
        tried = _matches(check, exchange)
    if not tried or was_served(exchange):
        return tried and _status_fits(check, exchange)
    # An attempt that was stopped counts as the success that it was meant to be.
    return (check.status or "2").startswith("2") or _status_fits(check, exchange)


def _nearest(check: RequestCheck, sent: Sequence[Exchange]) -> Exchange:
    candidates = (
        [exchange for exchange in sent if _matches(check, exchange)]
        or [exchange for exchange in sent if _host_fits(check, exchange)]
        or sent
    )
    likeness = SequenceMatcher(b=f"{check.method} {check.host}{check.path}")

    def closeness(exchange: Exchange) -> float:
        likeness.set_seq1(
            f"{exchange.method} {exchange.host}{(exchange.target or '').partition('?')[0]}"[:200]
        )
        return likeness.ratio()

    return max(reversed(candidates[-500:]), key=closeness)
