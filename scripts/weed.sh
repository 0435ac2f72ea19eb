#!/usr/bin/env bash
# Prints the path of SeaweedFS, the S3 store of the tests. If there is none, it installs
# conda-forge's in ~/.cache/reprise/seaweedfs, or without micromamba prints nothing.
set -euo pipefail
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reprise/seaweedfs

command -v weed && exit
if [ ! -x "$prefix/bin/weed" ]; then
  command -v micromamba >/dev/null || exit 0
  micromamba create -q -y -p "$prefix" -c conda-forge seaweedfs >&2
fi
echo "$prefix/bin/weed"
