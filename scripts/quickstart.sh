#!/usr/bin/env bash
# Builds reprise and has a small published model answer the prompt given.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x build/bin/reprise ] ||
  echo "The first build takes about $((16 / $(nproc) + 1)) minutes on this machine's cores, and up to twice" \
    "that with CUDA. The model then takes 270 MB." >&2
scripts/build.sh reprise
exec build/bin/reprise run HuggingFaceTB/SmolLM2-135M-Instruct --max-tokens 256 \
  --prompt "${*:-What is the capital of France?}"
