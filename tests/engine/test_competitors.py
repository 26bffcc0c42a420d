from projects import lanes, rollouts
from standins.anthropic import ModelServer, answer, bash, last_said, steps
from standins.judge import judging, seeing

from firegoat_ci.records.run import Run
from firegoat_ci.store.merge import merge
from firegoat_ci.store.results import RunFolder


def test_a_competitor_gets_its_own_wording_and_nothing_of_the_parents(project):
    project.write("site/index.html", "our preview")
    prompt = {
        "prompt": "Send a message with https://docs.acme.test.",
        "end-goal": "Acme sent it.",
        "env": ["ACME_TOKEN"],
        "setup": "touch from-setup",
        "rollouts": 2,
        "competitors": {"rival": {"url": "https://rival.test"}},
    }
    top = {"url-map": {"docs.acme.test": {"directory": "site"}}, "network": {"internet": False}}
    project.define({"send": prompt}, **top)
    look = 'echo "token=${ACME_TOKEN:+set} $(ls) $(curl -s https://docs.acme.test)"'
    played = judging(seeing("token=set from-setup our preview"), agent=steps(bash(look), "Done."))
    asked = []

    def script(body):
        if "Competitor: rival" not in last_said(body):
            return played(body)
        asked.append(body)
        return answer({"task": "Send a message with https://rival.test.", "end_goal": "Rival sent it."})

    with ModelServer(script) as server:
        run = project.run(env={**server.env, "ACME_TOKEN": "acme-token-1234"})
    ours, theirs = lanes(run)["send"], lanes(run)["send~rival"]
    assert (ours["passed"], theirs["passed"], theirs["graded"], len(asked)) == (2, 0, 2, 1)
    assert theirs["task"] == "Send a message with https://rival.test."
    rollout = rollouts(run, "send~rival")[0]
    assert rollout["checks"][0]["criterion"] == "Rival sent it."
    trace = project.file_of(rollout, "trace.json")
    assert not any(ours in trace for ours in ("token=set", "from-setup", "our preview"))
    assert "competitors cannot reach" in run["notes"][0]

    shards = [RunFolder(project.path / "shards" / str(number)) for number in (1, 2)]
    for number, folder in enumerate(shards, 1):
        shard = Run.model_validate({**run, "shard": (number, 2)})
        shard.lanes[1].task += str(number)
        folder.save(shard)
    merged, _ = merge([project.path / "shards"], project.path / "merged")
    assert any("worded a competitor's task differently" in note for note in merged.notes)
