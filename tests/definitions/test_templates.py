import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firegoat_ci.definitions.templates import fill_script, fill_text, names_in

SCRIPT = """\
p() { printf '<%s>' "$@"; } # it's {{v}}
p {{v}} "{{ v }}" '{{v}}' a#{{v}} "$(p "{{v}}" '{{v}}')"
p "$(case a in a) p {{v}};; esac)" $((1 << 2)) "${unset:-"'"}" `echo b` \\{{v}}
cat <<A; cat <<'B'
'{{v}}" $(p {{v}})
A
it's
B
p {{v}}
"""
OUTPUT = "<V><V><V><a#V><<V><V>><<V>><4><'><b><{{v}}>'V\" <V>\nit's\n<V>"
PIECES = [*"'\"\\$`\n *;#(){}é", "$(echo no)", "{{v}}", "\nA\n", "$HOME"]


@pytest.mark.parametrize("shell", ["bash", "sh"])
@settings(max_examples=50)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_value_stays_literal(shell, value):
    result = subprocess.run([shell, "-c", fill_script(SCRIPT, {"v": value})], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == (OUTPUT.replace("V", value), "")


@pytest.mark.parametrize(
    "script",
    [
        *("echo `echo {{v}}`", "echo ${a:-{{v}}}", "echo $(( {{v}} ))", "(( {{v}} ))", "echo $'{{v}}'"),
        *("cat <<'A'\n{{v}}\nA", "cat <<{{v}}", "[[ {{v}} -eq 1 ]]", "a[{{v}}]=1", "eval {{v}}"),
        *("sh -c 'echo {{v}}'", 'sudo bash -ec "echo {{v}}"'),
    ],
)
def test_a_place_where_it_cannot_is_refused(script):
    with pytest.raises(ValueError, match="shell-variables"):
        fill_script(script, {"v": "1"})
    assert fill_script(script, {"v": "1"}, ["v"]) == script.replace("{{v}}", "1")


def test_what_is_a_variable():
    text = r"{{a}} ${{ b }} {{c: 1}} \{{d}}"
    assert names_in(text) == ["a"]
    assert fill_text(text, {"a": "{{a}}"}) == "{{a}} ${{ b }} {{c: 1}} {{d}}"
