# The runner builds this in every job, and each layer costs seconds, so there are two. action.yml names
# the entry points. The base needs Python 3.11 or later, with pip.
ARG BASE=python:3.13-slim
FROM ${BASE}

COPY . /

# git, for the history branch, installs while pip works. Compiling whole libraries would double the build,
# so only the modules that a run imports are compiled, by importing them.
RUN set -e; \
    (command -v git || (apt-get update -qq && apt-get install -qq --no-install-recommends git \
        && rm -rf /var/lib/apt/lists/*)) >/dev/null & git=$!; \
    python3 -m venv --without-pip /opt/firegoat; \
    python=/opt/firegoat/bin/python; \
    python3 -m pip --python $python install --quiet --disable-pip-version-check --no-cache-dir --no-compile \
        --no-deps --only-binary=:all: --require-hashes --requirement /locks/action.txt; \
    ln -s /firegoat_ci /opt/firegoat/lib/python3*/site-packages/; \
    chmod +x /entrypoint.py /firegoat_ci/github/post.py; \
    $python -I -m compileall -q /firegoat_ci/ & own=$!; \
    $python -I -c "import anthropic.resources.messages, genai_prices.data" & models=$!; \
    $python -I -c "import actions_toolkit.core, aiohttp.web, click, cryptography.x509, dns.message, docker, \
filelock, github, h2.connection, jinja2, markdown_it, pathspec, yaml"; \
    wait $own; wait $models; wait $git
