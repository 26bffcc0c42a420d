#!/usr/bin/env bash
# Gets a fresh machine ready for `make demo` or `make test`. What is already there is left alone.
# Python's packages go in .venv and other tools in .tools. Debian's need root or sudo without a password.
set -euo pipefail
cd "$(dirname "$0")/.."
goal=${1:?usage: setup.sh demo|test}
export PATH="$PWD/.tools/bin:$PATH"

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
can_install() { has apt-get && as_root true 2>/dev/null; }

install_debian() {
  [ $# -gt 0 ] || return 0
  if ! can_install; then
    echo "Not installed, for lack of apt-get or root: $*" >&2
    return 0
  fi
  echo "Installing $*"
  as_root apt-get update -qq >/dev/null 2>&1 || true # one dead source must not stop the others
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# One program out of a Debian package: needs no root, and starts no service.
unpack_debian() {
  local package=$1 program=$2 folder=.tools/$1
  has "$program" || ! has apt-get && return 0
  mkdir -p "$folder" .tools/bin
  if (cd "$folder" && apt-get download -qq "$package" 2>/dev/null && dpkg -x ./*.deb . && rm ./*.deb); then
    ln -sf "../$package/usr/bin/$program" .tools/bin/
  fi
}

system_packages() {
  local wanted=()
  python3 -c 'import ensurepip' 2>/dev/null || wanted+=(python3-venv)
  has bwrap || wanted+=(bubblewrap)
  # Bubblewrap's sandboxes see only what is under /usr.
  /usr/bin/python3 -m pip --version >/dev/null 2>&1 || wanted+=(python3-pip)
  if [ "$goal" = test ]; then
    for program in curl git npm; do [ -x /usr/bin/$program ] || [ -x /usr/local/bin/$program ] || wanted+=($program); done
    has chromium || has google-chrome || wanted+=(chromium fonts-dejavu-core)
    compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || wanted+=(postgresql)
    if has docker; then has mmdebstrap || wanted+=(mmdebstrap); fi
  fi
  install_debian "${wanted[@]}"
  unpack_debian bubblewrap bwrap
}

python_packages() {
  cmp -s locks/dev.txt .venv/installed.txt && return 0
  echo "Installing Python's packages in .venv"
  [ -x .tools/uv/bin/uv ] || { python3 -m venv .tools/uv && .tools/uv/bin/pip install -q uv; }
  [ -d .venv ] || .tools/uv/bin/uv venv -q --python "${PYTHON:->=3.11}" .venv
  .tools/uv/bin/uv pip sync -q --python .venv --compile-bytecode locks/dev.txt
  .tools/uv/bin/uv pip install -q --python .venv --no-deps -e .
  cp locks/dev.txt .venv/installed.txt
}

sandbox_image() {
  docker info >/dev/null 2>&1 || return 0
  docker image inspect firegoat-base >/dev/null 2>&1 && return 0
  echo "Building the image firegoat-base"
  docker build -q -t firegoat-base - <firegoat_ci/sandbox/default.Dockerfile >/dev/null 2>&1 ||
    scripts/base-image.sh >/dev/null ||
    echo "No image could be had, so the tests on Docker will be skipped." >&2
}

test_tools() {
  unpack_debian prometheus prometheus
  if ! has actionlint && has micromamba && micromamba create -qy -p .tools/actionlint -c conda-forge actionlint >/dev/null; then
    mkdir -p .tools/bin && ln -sf ../actionlint/bin/actionlint .tools/bin/
  fi
}

system_packages
if [ "$goal" = test ]; then
  sandbox_image &
  test_tools &
fi
python_packages
# Where Python may not write its caches, every command in the tests would compile the package again.
.venv/bin/python -m compileall -q --invalidation-mode checked-hash firegoat_ci
wait
