import random

import pytest
from fuzz.targets import TARGETS

from firegoat_ci.definitions.templates import fill_script


@pytest.mark.parametrize("name", TARGETS)
async def test_any_bytes_are_survived(name):
    dice = random.Random(0)
    inputs = [bytes(dice.choices(b"\0\1\2\3\4\6\xffa@'\"{}$(\n", k=dice.randrange(60))) for _ in range(200)]
    assert [await TARGETS[name](data) for data in inputs] == [None] * len(inputs)


def test_a_nul_in_a_script_is_refused():
    with pytest.raises(ValueError, match="NUL"):
        fill_script("echo \0 {{v}}", {"v": "x"})
