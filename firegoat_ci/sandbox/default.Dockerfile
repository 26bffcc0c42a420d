# The sandbox image of prompts that name none: Python, Node, git and curl.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}
RUN command -v pip >/dev/null && command -v git >/dev/null && command -v curl >/dev/null && command -v npm >/dev/null \
    || { apt-get update \
         && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
            ca-certificates curl git procps python-is-python3 python3-pip python3-venv \
            $(command -v npm >/dev/null || echo nodejs npm); }
