# The runner builds this in every job, and each layer costs seconds, so there are two. action.yml names
# the entry points. The base needs Python 3.11 or later, with pip.
ARG BASE=python:3.13-slim
FROM ${BASE}

COPY . /

# - git, for the history branch, installs while pip works.
# - The package is linked in with just its version, since a build back end would be one more download.
# - Only what a usual run imports is compiled, by importing it, on two cores. That includes the standard
#   library, which Python's own images ship uncompiled. Compiling whole libraries would double the build.
RUN set -e; \
    (command -v git || (apt-get update -qq && apt-get install -qq --no-install-recommends git \
        && rm -rf /var/lib/apt/lists/*)) >/dev/null & git=$!; \
    python3 -m venv --without-pip /opt/firegoat; \
    python=/opt/firegoat/bin/python; \
    python3 -m pip --python $python install --quiet --disable-pip-version-check --no-cache-dir --no-compile \
        --no-deps --only-binary=:all: --require-hashes --requirement /locks/action.txt; \
    cd /opt/firegoat/lib/python3*/site-packages; \
    ln -s /firegoat_ci; \
    mkdir firegoat_ci.dist-info; \
    sed -n 's/^version = "\(.*\)"/Name: firegoat-ci\nVersion: \1/p' /pyproject.toml >firegoat_ci.dist-info/METADATA; \
    chmod +x /entrypoint.py /firegoat_ci/github/post.py; \
    $python -I -c "import anthropic.resources.messages, genai_prices.data, httpcore2, h2.connection" & models=$!; \
    $python -I -c "from firegoat_ci.github import action, recovery; import firegoat_ci.engine.run, \
firegoat_ci.gateway.connection, firegoat_ci.gateway.lookups, firegoat_ci.gateway.upstream, firegoat_ci.judge.checklist, \
firegoat_ci.sandbox.docker, firegoat_ci.urlmap.preflight, dns.asyncresolver, filelock, pathspec"; \
    wait $models; wait $git
