#!/usr/bin/env bash
# Installs what is missing and builds the targets given, or all of them, in build/.
set -euo pipefail
cd "$(dirname "$0")/.."

# It is configured each time, so that it finds a CUDA toolkit that was installed since.
scripts/toolchain.sh cmake -S . -B build -G Ninja >&2
scripts/toolchain.sh cmake --build build --parallel "$(nproc)" ${1:+--target "$@"} >&2
