#!/usr/bin/env bash
# Runs the Python of the tests, which it sets up on first use in ~/.cache/reprise/python.
set -euo pipefail
requirements=$(dirname "$0")/../tests/requirements.txt
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reprise/python

if ! cmp -s "$requirements" "$prefix/requirements.txt"; then
  if [ -x "$prefix/bin/pip" ]; then
    :
  elif command -v micromamba >/dev/null; then
    # conda-forge's torch has no CUDA in it, which saves gigabytes.
    micromamba create -q -y -p "$prefix" -c conda-forge python=3.12 pytorch-cpu pip >&2
  else
    "$(dirname "$0")/install-dependencies.sh" python3-venv
    python3 -m venv "$prefix"
  fi
  "$prefix/bin/pip" install -q -r "$requirements" >&2
  cp "$requirements" "$prefix/requirements.txt"
fi
exec "$prefix/bin/python" "$@"
