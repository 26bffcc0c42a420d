#!/usr/bin/env bash
# Makes the local image `firegoat-base` from Debian's packages, for machines that reach no image registry.
set -euo pipefail
docker image inspect firegoat-base >/dev/null 2>&1 && exit 0

bundle=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
# The caller's certificates go in too, or pip and npm fail behind a company proxy.
mmdebstrap --quiet --variant=minbase \
  --include=ca-certificates,curl,git,nodejs,npm,python3,python3-pip,python3-venv,python-is-python3,procps \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook="upload $bundle /usr/local/share/ca-certificates/caller.crt" \
  --customize-hook="upload $bundle /etc/ssl/certs/ca-certificates.crt" \
  bookworm - | docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - firegoat-base
