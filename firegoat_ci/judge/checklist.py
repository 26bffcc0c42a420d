"""Judging a rollout's whole checklist in one conversation."""

from collections.abc import Sequence
from contextlib import suppress

from firegoat_ci.definitions.plan import JudgeCheck
from firegoat_ci.errors import BudgetSpent, CostCapReached, Fault
from firegoat_ci.judge.citations import Found, as_citation, find, not_found
from firegoat_ci.judge.conversation import Conversation, NoAnswer, ToolError
from firegoat_ci.judge.evidence import Evidence, Judge, result_of
from firegoat_ci.judge.instructions import (
    SUBJECT,
    Quote,
    Report,
    Subject,
    Verdict,
    report_form,
    system_prompt,
)
from firegoat_ci.judge.overview import is_cut, overview
from firegoat_ci.judge.reading import Reader
from firegoat_ci.records.rollout import END_GOAL, CheckResult, Friction, Recommendation
from firegoat_ci.text import clip, one_line, plain

READING_ROUNDS = 12
MAX_CITATIONS = 5


class _Rejected(Exception):
    """Why one verdict cannot stand."""


class Checklist:
    """Keeps each verdict that holds, and asks again for the others."""

    def __init__(self, checks: Sequence[JudgeCheck], evidence: Evidence, judge: Judge) -> None:
        self._checks = sorted(checks, key=lambda check: check.slug != END_GOAL)
        self._evidence = evidence
        self._judge = judge
        self._reader = Reader(evidence, judge.redactor)
        self._decided: dict[str, CheckResult] = {}
        self._rejections: dict[str, str] = {}
        self._about_words: dict[str, bool] = {}
        self._trouble = ""
        self.recommendations: list[Recommendation] = []
        self.friction: list[Friction] = []

    async def judge(self) -> None:
        system = self._judge.redactor.text(system_prompt(self._evidence.task, self._checks))
        view, form = overview(self._evidence, self._reader.sources), report_form(self._checks)
        conversation = Conversation(
            self._judge,
            system,
            self._reader.tools,
            Report,
            READING_ROUNDS,
            asked_as=form,
            goes_on=is_cut(view),
        )
        try:
            await conversation.settle(view, self._accept)
        except NoAnswer as error:
            self._trouble = str(error)

    def results(self) -> dict[str, CheckResult]:
        return {check.slug: self._decided.get(check.slug) or self._error(check) for check in self._checks}

    def _error(self, check: JudgeCheck) -> CheckResult:
        rejection = self._rejections.get(check.slug)
        reason = f"The judge's verdict did not hold. {rejection}" if rejection else self._trouble
        return result_of(check, "error", self._clean(reason))

    async def _accept(self, report: Report) -> list[str]:
        self._keep_advice(report)
        self._rejections = {}
        for check in self._checks:
            if check.slug not in self._decided:
                try:
                    self._decided[check.slug] = await self._verified(check, report.verdicts.get(check.slug))
                except _Rejected as rejection:
                    self._rejections[check.slug] = str(rejection)
                except (Fault, BudgetSpent, CostCapReached) as error:
                    # Asked again, the judge would fail the check for what was an outage.
                    reason = self._clean(f"The judge's model failed: {error}")
                    self._decided[check.slug] = result_of(check, "error", reason)
        return [f"- {slug}: {rejection}" for slug, rejection in self._rejections.items()]

    async def _verified(self, check: JudgeCheck, verdict: Verdict | None) -> CheckResult:
        if verdict is None:
            raise _Rejected("It has no verdict.")
        if verdict.result == "not_applicable" and not check.default:
            raise _Rejected("It must pass or fail.")
        if not verdict.reason.strip():
            raise _Rejected("It has no reason.")
        quotes = [await self._locate(quote) for quote in verdict.citations[:MAX_CITATIONS]]
        if verdict.result == "pass" and not await self._carry_a_pass(check, quotes):
            raise _Rejected(
                "A pass needs a quote from evidence: a tool's call or result, a served request or a file "
                "that the agent wrote. What the agent said is none. Quote some, or else it fails."
            )
        citations = [as_citation(found, self._evidence.artifacts.trace) for found in quotes]
        return result_of(check, verdict.result, self._clean(verdict.reason), citations=citations)

    async def _locate(self, quote: Quote) -> Found:
        with suppress(ToolError):
            if found := find(await self._reader.source(quote.source), quote.quote):
                return found
        raise _Rejected(not_found(quote.source, quote.quote, self._reader.sources.values()))

    async def _carry_a_pass(self, check: JudgeCheck, quotes: list[Found]) -> bool:
        weights = {found.passage.weight for found in quotes}
        return "proof" in weights or ("words" in weights and await self._is_about_words(check))

    async def _is_about_words(self, check: JudgeCheck) -> bool:
        """Asked with the criterion alone, so that nothing in the trace can sway the answer."""
        if check.slug not in self._about_words:
            judge = self._judge
            criterion = judge.redactor.text(check.criterion)
            subject = await judge.models.ask(judge.meter, judge.model, SUBJECT, criterion, Subject)
            self._about_words[check.slug] = subject.about == "words"
        return self._about_words[check.slug]

    def _keep_advice(self, report: Report) -> None:
        self.recommendations = self.recommendations or [
            Recommendation(
                title=one_line(self._clean(advice.title)),
                detail=self._clean(advice.detail),
                turns=self._existing(advice.turns),
            )
            for advice in report.recommendations[:3]
        ]
        self.friction = self.friction or [
            Friction(description=self._clean(snag.description), turns=self._existing(snag.turns))
            for snag in report.friction[:5]
        ]

    def _existing(self, turns: list[int]) -> list[int]:
        return sorted({number for number in turns if f"turn:{number}" in self._reader.sources})

    def _clean(self, text: str) -> str:
        return clip(self._judge.redactor.text(plain(text)).strip(), 2000)
