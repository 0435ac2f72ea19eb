#!/usr/bin/env bash
# Writes a wheel and an archive to dist/. scripts/stage.sh says what is in them.
set -euo pipefail
cd "$(dirname "$0")/.."

REPRISE_ROUTE=conda scripts/toolchain.sh python3 -m pip wheel --verbose --no-deps --wheel-dir dist .
read -r _ version < <(build-package/reprise/bin/reprise --version)
name=reprise-$version-linux-x86_64
tar -C build-package --transform "s/^reprise/$name/" --owner 0 --group 0 -czf "dist/$name.tar.gz" reprise
ls -lh dist
