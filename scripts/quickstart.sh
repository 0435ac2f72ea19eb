#!/usr/bin/env bash
# Builds reprise and has a small published model answer the prompt given.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/build.sh reprise
exec build/bin/reprise run HuggingFaceTB/SmolLM2-135M-Instruct --max-tokens 256 \
  --prompt "${*:-What is the capital of France?}"
