"""Scripts for `ModelServer` that play the judge.

    ModelServer(judging(seeing("sent msg_"), agent=steps(bash("python send.py"), "Done.")))

`seeing(text)` passes every check where a tool's result holds the text, and fails them otherwise.
`passing()` and `failing()` decide alike whatever happened. `judging` sends all other requests to `agent`.
"""

import re

from standins.anthropic import answer, text_of


def _fields(body):
    return (((body.get("output_config") or {}).get("format") or {}).get("schema") or {}).get("properties", {})


def is_judge(body):
    return "verdicts" in _fields(body)


def is_subject_question(body):
    """Whether it asks if a criterion is about the agent's actions or its words."""
    return list(_fields(body)) == ["about"]


def judging(judge, agent="Done.", about="actions"):
    def script(body):
        if is_subject_question(body):
            return answer({"about": about})
        step = judge if is_judge(body) else agent
        return step(body) if callable(step) else step

    return script


def slugs(body):
    return body["output_config"]["format"]["schema"]["$defs"]["Verdicts"]["required"]


def shown(body):
    """Each line of the judge's first view as (source, what the source is, label, text)."""
    source = about = label = None
    for line in text_of(body["messages"][0]["content"]).split("\n"):
        if heading := re.fullmatch(r"## (\S+) \((.*)\)", line):
            source, about = heading.groups()
        elif line.startswith("| "):
            yield source, about, label, line[2:]
        else:
            label = re.split("[ :]", line)[0]


def evidence(body, text="", labels=("result", "error", "called")):
    """A (source, quote) from the agent's or a check's tool calls that holds the text, or None."""
    for wanted in labels:
        for source, about, label, line in shown(body):
            real = label == wanted and not about.startswith("set-up") and "characters left out" not in line
            if real and line.strip() and text in line:
                return source, line.strip()[:200]
    return None


def verdict(slug, result, *citations, reason=None):
    """Citations are (source, quote) pairs."""
    return {
        "slug": slug,
        "citations": [{"source": source, "quote": quote} for source, quote in citations],
        "reason": reason or ("The evidence shows it." if result == "pass" else "Nothing shows it."),
        "result": result,
    }


def report(*verdicts, recommendations=(), friction=()):
    """Recommendations are {title, detail, turns}; points of friction are {description, turns}."""
    by_slug = {each["slug"]: {key: each[key] for key in each if key != "slug"} for each in verdicts}
    return answer({"verdicts": by_slug, "recommendations": list(recommendations), "friction": list(friction)})


def seeing(text, *, results=None, reason=None, **advice):
    """`results` fixes the result of single checks, by slug."""

    def script(body):
        proof = evidence(body, text, ("result", "error")) if text else evidence(body)
        decided = {slug: (results or {}).get(slug, "pass" if proof else "fail") for slug in slugs(body)}
        return report(
            *(
                verdict(slug, result, proof or evidence(body))
                if result == "pass"
                else verdict(slug, result, reason=reason)
                for slug, result in decided.items()
            ),
            **advice,
        )

    return script


def passing(**more):
    """Fails only where no tool was called, since a pass needs something to quote."""
    return seeing("", **more)


def failing(reason="Nothing shows it.", **advice):
    return lambda body: report(*(verdict(slug, "fail", reason=reason) for slug in slugs(body)), **advice)
