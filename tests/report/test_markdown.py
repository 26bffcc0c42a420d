import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import samples
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from samples import HOSTILE, lane, run

from firegoat_ci.gates.statistics import wilson
from firegoat_ci.records.run import Preview, SkippedLane
from firegoat_ci.report import junit, wording
from firegoat_ci.report.markdown import render
from firegoat_ci.store.history import History

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self.text, self._in_code = [], "", "", False
        self.feed(GITHUB.render(markdown))

    def handle_starttag(self, tag, attributes):
        self._in_code = tag in ("code", "span")
        self.tags.append(tag)

    def handle_endtag(self, tag):
        self._in_code = False
        self.tags.append(f"/{tag}")

    def handle_data(self, data):
        self.text += re.sub("[\u200b\u2060]", "", data).replace("\u00a0", " ")
        self.prose += " " if self._in_code else data


def test_a_failure_leads_with_its_verdict_cause_and_evidence():
    previews = [
        Preview(host="docs.acme.test", target="https://pr-1.test"),
        Preview(host="a.test", target=None),
    ]
    text = Rendered(render(run(lane("ok"), lane("quickstart", "PFFFP"), previews=previews))).text
    assert text.startswith("❌ Failed: 1 of 2 lanes missed the gate")
    assert text.index("❌ quickstart") < text.index("✅ ok")
    for expected in ("2/5", "12–77%", "4 of 5", "3 rollouts failed end-goal", samples.QUOTE, "turn 4"):
        assert expected in text
    assert "preview reached by 10 of 10 rollouts" in text
    assert "a.test: no preview applied, so production was tested" in text


def test_a_run_that_measured_nothing_says_why_and_shows_no_zeros():
    text = Rendered(render(run(lane("quickstart", "UUUUU")))).text
    assert text.startswith("⚠️ No verdict: quickstart could not be decided")
    assert text.count("529 (overloaded)") == 1
    assert "0.00s" not in text and "0/0" not in text


def test_causes_in_other_words_and_other_lanes_are_grouped():
    causes = ("The SDK has no send method.", "There is no method send in the SDK.", "The token had expired.")
    lanes = [lane(f"lane{i}", "FFFFF", rollouts={"cause": cause}) for i, cause in enumerate(causes)]
    text = Rendered(render(run(*lanes))).text
    assert "10 rollouts failed end-goal in lane0, lane1" in text
    assert "5 rollouts failed end-goal in lane2" in text


def test_changes_from_the_baseline_are_bold_only_beyond_noise(tmp_path):
    history = History(tmp_path)
    history.record(run(lane("a", "P" * 20), lane("b", "P" * 20)), default_branch="main")
    now = run(lane("a", "PFFFF"), lane("b", "PPPPF"), lane("new"), day=1)
    now.baselines = history.baselines(now)
    text = render(now).replace("\u2060", "").replace("\u00a0", " ")
    assert "<b>−80 pts</b>" in text and "<sub>−20 pts</sub>" in text
    assert "No baseline for `new`: the history has no run" in text
    first = run(lane("new"), lane("newer"), day=1)
    first.baselines = history.baselines(first)
    assert render(first).count("No baseline: ") == 1


def test_two_hundred_lanes_fit_and_every_failing_one_is_named():
    lanes = [
        lane(f"prompt-{i}/a-long-name", "FFFFF" if i % 4 else "PPPPP", rollouts={"cause": f"é{i}_x " * 60})
        for i in range(200)
    ]
    big = run(*lanes)
    failing = [each.id for each in big.lanes if each.verdict == "failed"]
    for limit in (60_000, 20_000, 6_000):
        text = render(big, limit=limit)
        assert len(text.encode()) <= limit
        assert all(name in text for name in failing)
        assert text.count("<details>") == text.count("</details>")
    tiny = render(big, limit=1_000)
    assert len(tiny.encode()) <= 1_000 and "150 of 200 lanes" in tiny
    assert sum(name in tiny for name in failing) + int(re.search(r"and (\d+) more", tiny)[1]) == 150


def said_everywhere(text):
    each = {"cause": text, "quote": text, "advice": [(text, text)]}
    made = run(lane("a", "FFF", name=text, rollouts=each), lane("a~b", "P", task=text), interrupted=text)
    made.lanes[0].rollouts[0].warnings = [text]
    made.notes, made.skipped = [text], [SkippedLane(id="s", reason=text, gated=True)]
    return made


def layout(text):
    return [tag for tag in Rendered(render(said_everywhere(text))).tags if not tag.endswith(("code", "span"))]


PIECES = [*"`\\|*_~<>[]()!#-+=&$@:\n\r ", "``", "1. ", "    ", "a", "www.a.test", "http://a.test", "&#64;a"]


@given(st.lists(st.sampled_from([*PIECES, HOSTILE]), max_size=12).map("".join))
@example("@` `octocat #` `12 http:` `//a.test www` `.a.test ")
@example("Set $HOME/a$ or $`x`$ or $$x$$")
def test_text_from_agents_stays_text(text):
    text += "x"
    comment = render(said_everywhere(text))
    assert layout(text) == layout("x")
    assert not re.search(r"@\w|#\d|://|www\.|\x1b|\$[^\d\n]*\$", Rendered(comment).prose)
    assert "<!--" not in comment


def test_junit_is_red_exactly_when_a_gate_is():
    made = run(lane("ok", "PPPPF"), lane("bad", "FF", rollouts={"cause": HOSTILE}), lane("open", "UU"))
    made.lanes.append(run(lane("ok~rival", "FF")).lanes[0])
    suite = ElementTree.fromstring(junit.render(made))[0]
    assert {case.get("name"): case[0].tag for case in suite} == {
        "ok": "system-out",
        "bad": "failure",
        "open": "error",
        "ok~rival": "skipped",
    }
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert "<img src=x" in suite[1][0].text
    assert ElementTree.fromstring(junit.render(run(lane("ok~rival", "UU")))).get("errors") == "1"


def test_the_headline_and_totals_hide_nothing_that_went_unmeasured():
    skipped = [SkippedLane(id="s", reason="not due", gated=False)]
    lanes = (lane("a", "FF", planned=5), lane("b", "PU"), lane("c", "P"), lane("a~rival", "PPPPP"))
    made = run(*lanes, skipped=skipped)
    assert wording.headline(made) == "Failed: 1 of 3 lanes missed the gate, and 1 could not be decided"
    assert wording.totals(made)[:4] == ["2 of 4 rollouts passed", "1 ungraded", "3 not run", "1 lane skipped"]
    assert wording.interval(wilson(1000, 1000)) == "99–100%"


def test_one_line_summaries():
    made = run(lane("a", "FF", planned=5), lane("b", "P" * 199 + "F"))
    assert wording.lane_line(made.lanes[0]) == "0/2 passed (0%), needs 4 of 5, stopped early"
    assert wording.lane_line(made.lanes[1]) == "199/200 passed (99%), needs 160 of 200"
    assert wording.headline(run()) == "Nothing to run"
