"""Answers a sandbox's DNS queries."""

import asyncio

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rcode
import dns.rrset
from dns.rdataclass import IN
from dns.rdatatype import CAA, CNAME, MX, NAPTR, NS, SOA, SRV, TXT, A

from firegoat_ci.gateway.chain import Chain
from firegoat_ci.gateway.hosts import host_of
from firegoat_ci.gateway.log import Log
from firegoat_ci.gateway.names import Names, NoSuchName
from firegoat_ci.gateway.policy import Blocked

# The kinds that hold no address. All others, AAAA and HTTPS among them, come back empty.
_PASSED_ON = (CAA, CNAME, MX, NAPTR, NS, SOA, SRV, TXT)
_MAX_NAMES = 10_000


class Lookups:
    def __init__(self, names: Names, chain: Chain, log: Log) -> None:
        self._names = names
        self._chain = chain
        self._log = log
        self._asked: set[str] = set()
        # Fewer than the resolver has, so that one rollout's slow names leave turns for the others.
        self._turns = asyncio.Semaphore(2)

    async def reply(self, wire: bytes) -> bytes:
        try:
            query = dns.message.from_wire(wire, question_only=True)
        except (dns.exception.DNSException, ValueError):
            return b""
        if query.flags & dns.flags.QR or query.opcode() != dns.opcode.QUERY or len(query.question) != 1:
            return b""
        reply = dns.message.make_response(query, recursion_available=True)
        try:
            reply.answer = await self._answer(query.question[0])
        except NoSuchName:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        except OSError:
            reply.set_rcode(dns.rcode.SERVFAIL)
        return reply.to_wire(max_size=65_535, prefer_truncation=True)

    async def _answer(self, question: dns.rrset.RRset) -> list[dns.rrset.RRset]:
        name, kind = host_of(question.name.to_text()), question.rdtype
        if not name or question.rdclass != IN or name.endswith(".arpa"):
            raise NoSuchName(question.name.to_text())
        if name not in self._asked and len(self._asked) >= _MAX_NAMES:
            raise OSError("too many names")
        self._asked.add(name)
        claimed = self._chain.claims(name)
        if not claimed and name.rpartition(".")[2] == "localhost":
            return [dns.rrset.from_text(question.name, 60, IN, A, "127.0.0.1")] if kind == A else []
        try:
            self._chain.egress.check_name(name)
        except Blocked as refusal:
            # A host that a check names still resolves, so that the log shows what was tried.
            if not self._chain.watches(name):
                self._log.refuse_name(name, str(refusal))
                raise NoSuchName(name) from None
        else:
            if kind in _PASSED_ON and not (claimed and kind == CNAME):
                return await self._records(name, kind, claimed)
            if not claimed:
                async with self._turns:
                    await self._names.addresses(name)
        return (
            [dns.rrset.from_text(question.name, 60, IN, A, self._names.stand_in(name))] if kind == A else []
        )

    async def _records(self, name: str, kind: int, claimed: bool) -> list[dns.rrset.RRset]:
        try:
            found = await self._names.resolver.records(name, kind)
        except OSError:
            if claimed:  # it exists for the sandbox, whether or not it does outside
                return []
            raise
        return [records for records in found if records.rdtype in _PASSED_ON]
