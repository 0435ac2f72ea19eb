#!/usr/bin/env bash
# Builds everything and runs every test. Those that need a GPU skip without one, and say so.
#
#   scripts/test.sh [STEP...]   build ctest pytest (default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

step_build() {
  # Setting up Python, SeaweedFS and a browser mostly waits for downloads, so it runs beside the build.
  {
    scripts/python.sh -c '' && scripts/weed.sh >/dev/null &&
      if scripts/install-dependencies.sh --possible chromium curl graphviz; then
        scripts/install-dependencies.sh chromium curl graphviz
      fi
  } &
  local python=$! status=0
  scripts/build.sh || status=$?
  wait $python
  return $status
}

step_ctest() {
  scripts/toolchain.sh ctest --test-dir build --parallel "$(nproc)" --output-on-failure
}

step_pytest() {
  # A file stays on one worker, so that its fixtures are made once.
  scripts/toolchain.sh scripts/python.sh -m pytest tests --numprocesses "$(nproc)" \
    --maxprocesses 8 --dist loadfile --durations 10
}

[ $# -gt 0 ] || set -- build ctest pytest
for step; do
  declare -F "step_$step" >/dev/null || { echo "there is no step '$step'" >&2; exit 2; }
  "step_$step"
done
