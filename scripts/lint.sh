#!/usr/bin/env bash
# Checks formatting everywhere, and runs clang-tidy on the files given, or on all. Build first.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-dependencies.sh clang-22 clang-format-22 clang-tidy-22 git
sources() { git ls-files --cached --others --exclude-standard "$@"; }

sources '*.c' '*.cpp' '*.h' '*.cu' '*.cuh' | xargs clang-format-22 --dry-run --Werror
scripts/python.sh -m ruff check .
scripts/python.sh -m ruff format --check .
scripts/python.sh -m mypy --strict scripts
scripts/python.sh -m mypy --strict python/reprise python/hatch_build.py
scripts/python.sh scripts/tidy.py "$@"
