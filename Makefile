export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint setup lock benchmarks

demo:
	@scripts/setup.sh demo
	.venv/bin/firegoat-ci demo

test: lint
	.venv/bin/pytest -n auto --dist worksteal -q

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

setup:
	@scripts/setup.sh test

COMPILE = .venv/bin/uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

lock:
	$(COMPILE) --all-extras --group dev pyproject.toml -o locks/dev.txt
	$(COMPILE) --constraint locks/dev.txt pyproject.toml -o locks/action.txt

benchmarks: setup
	for script in benchmarks/[a-z]*.py; do .venv/bin/python $$script || exit; done
