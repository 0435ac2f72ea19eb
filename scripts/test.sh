#!/usr/bin/env bash
# Builds everything and runs every test. Those that need a GPU skip without one, and say so.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/build.sh
ctest --test-dir build --parallel "$(nproc)" --output-on-failure
scripts/python.sh -m pytest tests
