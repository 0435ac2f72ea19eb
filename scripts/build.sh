#!/usr/bin/env bash
# Installs what is missing and builds the targets given, or all of them, in build/.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-dependencies.sh
[ -f build/build.ninja ] || cmake -S . -B build -G Ninja >&2
cmake --build build --parallel "$(nproc)" ${1:+--target "$@"} >&2
