#!/usr/bin/env bash
# Runs libFuzzer on the readers of files, requests and answers, under ASan and UBSan. Build first.
#
#   scripts/fuzz.sh                       a short run of each, with a fixed seed
#   scripts/fuzz.sh SECONDS [TARGET...]   that long for each
#
# An input that fails is left in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

limit=(-seed=1 -runs=4000)
[ $# = 0 ] || { limit=("-max_total_time=$1"); shift; }
[ $# -gt 0 ] ||
  set -- answer cache_entry chat_template gguf image program quantised request safetensors tokenizer

scripts/install-dependencies.sh clang-22 libclang-rt-22-dev
cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 \
  -DREPRISE_FUZZ=ON -DREPRISE_CUDA=OFF -DREPRISE_COMPILER=OFF -DREPRISE_WERROR=OFF >/dev/null
cmake --build build/fuzz --target "${@/#/fuzz_}"
scripts/python.sh -m tests.fuzz.seeds build/bin/reprise build/fuzz/corpus

cd build/fuzz
printf '%s\n' "$@" | xargs -P "$(nproc)" -I TARGET sh -c \
  'bin/fuzz_TARGET corpus/TARGET -timeout=60 "$@" >TARGET.log 2>&1 && echo "TARGET: $(tail -n 1 TARGET.log)" ||
   { tail -n 40 TARGET.log; exit 1; }' fuzz "${limit[@]}"
