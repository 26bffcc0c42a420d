"""Writes tasks in Harbor's format."""

PREBUILT = '[environment]\ndocker_image = "firegoat-base"\n'


def rewarding(condition):
    return f"if {condition}; then reward=1; else reward=0; fi; echo $reward > /logs/verifier/reward.txt"


def write_task(folder, *, toml=PREBUILT, solve="true", test=None, dockerfile=None, files=None):
    contents = {
        "task.toml": toml,
        "instruction.md": "Do the task.\n",
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": f"#!/bin/bash\n{test or rewarding('true')}\n",
        "environment/Dockerfile": dockerfile and f"FROM firegoat-base\n{dockerfile}\n",
        **(files or {}),
    }
    for name, content in contents.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


# The reference solution passes each of these, and doing nothing fails it.
SOLVABLE = {
    "built": {
        "toml": '[environment.env]\nFROM_TASK = "a b"\nDEFAULTED = "${HARBOR_TEST_UNSET:-c}"\n'
        '[verifier.env]\nFOR_TESTS = "it\'s"\n[solution.env]\nFOR_SOLUTION = "d"\n',
        "dockerfile": "COPY root /\nWORKDIR /app",
        "solve": 'test -e /tests/test.sh || test -n "$FOR_TESTS" || test ! -d /logs/artifacts ||\n'
        'echo "$(cat seed /solution/extra) $FROM_TASK $DEFAULTED $FOR_SOLUTION" > out',
        "test": rewarding(
            'test "$(cat /app/out)" = "12 a b c d" && test "$FOR_TESTS$FOR_SOLUTION" = "it\'s" && '
            'test "$(ls -A | xargs)" = "out seed" && '
            'test "$(find /tests -type f | sort | xargs)" = '
            '"/tests/data/kept.log /tests/from-image /tests/test.sh"'
        ),
        "files": {
            "environment/root/app/seed": "1",
            "environment/root/tests/from-image": "",
            "solution/extra": "2",
            "tests/.harborignore": "*.log\n",
            "tests/dropped.log": "",
            "tests/data/.harborignore": "!kept.log\n",
            "tests/data/kept.log": "",
        },
    },
    "prebuilt": {
        "toml": f'{PREBUILT}workdir = "/srv/task"\n',
        "solve": "cp given copied",
        "test": 'n=$(wc -l < /srv/task/copied); echo "{\\"lines\\": ${n:-0}}" > /logs/verifier/reward.json',
        "files": {"environment/given": "one\n"},
    },
    "served": {
        "toml": '[environment.env]\nPORT = "8123"\n[environment.healthcheck]\n'
        'command = "curl -fs localhost:$PORT"\ninterval_sec = 0.1\nretries = 200\n',
        "dockerfile": 'ENTRYPOINT ["sh", "-c", "python3 -m http.server -d /srv $PORT & exec \\"$@\\"", "-"]',
        "solve": "curl -fs localhost:8123 && echo up > /srv/page",
        "test": rewarding("curl -fs localhost:8123/page"),
    },
    "separate": {
        "toml": f'artifacts = ["/srv/file", "/srv/folder", "/srv/absent"]\n{PREBUILT}'
        '[verifier]\nenvironment_mode = "separate"\n',
        "solve": "cd /srv; mkdir folder; touch file left folder/a /logs/artifacts/b; ln -s / folder/link",
        "test": rewarding(
            'test "$(find /srv /logs/artifacts ! -type d | sort | xargs)" = '
            '"/logs/artifacts/b /srv/file /srv/folder/a"'
        ),
    },
    "slow-agent": {
        "toml": f"[agent]\ntimeout_sec = 3\n{PREBUILT}",
        "solve": "touch /tmp/early; sleep 60; touch /tmp/late",
        "test": rewarding("test -e /tmp/early && test ! -e /tmp/late"),
    },
}
