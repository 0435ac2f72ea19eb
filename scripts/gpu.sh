#!/usr/bin/env bash
# Tests and benchmarks on a GPU host. Needs no network and no compiler there.
#
#   scripts/gpu.sh [STEP...]   tests sanitize reference commands verify bench tree cache serve kv
#                              disk spec load structured weights activations experts qwen4 split
#                              images adapters remote wheel profile ceilings (default: all)
#   scripts/gpu.sh compare     times steps, the cache and trees against the binary in BASELINE
#   scripts/gpu.sh bundle      on the build machine: gathers what the host needs in build/gpu
#
# REPRISE_BUILD is the build folder (default: build/gpu if it exists, else build), SHAPES the
# folders of examples/shapes to verify and time, WEED a SeaweedFS, and OUT the folder for logs.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
shapes=${SHAPES:-qwen3.5-0.8b qwen3.5-4b qwen3.5-9b qwen3.5-27b}

suites=(kernel_test executor_test operations_test weights_test)

if [ "${1:-}" = bundle ]; then
  mkdir -p build/gpu/bin build/gpu/lib build/gpu/tests/bin
  for binary in bin/reprise bin/reprise-opt "${suites[@]/#/tests/bin/}" tests/bin/{drafter,logits}_driver; do
    strip -o "build/gpu/$binary" "build/$binary"
  done
  # A host may lack these.
  ldd build/bin/reprise | awk '/lib(edit|exif|jpeg|png|webp|sharpyuv|zmq|sodium|pgm|norm|bsd|md\.)/ { print $3 }' | xargs cp -t build/gpu/lib
  [ -d build/gpu/smollm-cut ] || "$python" -m tests.reference.real_text build/gpu/smollm-cut
  exit
fi

export REPRISE_REQUIRE_CUDA=1 HF_HUB_OFFLINE=1
if [ -d build/gpu ]; then default_build=build/gpu; else default_build=build; fi
export REPRISE_BUILD=${REPRISE_BUILD:-$default_build}
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$PWD/build/gpu/lib
out=${OUT:-$REPRISE_BUILD/gpu-logs}
mkdir -p "$out"

reprise() {
  "$REPRISE_BUILD/bin/reprise" "$@" --device cuda --random-weights
}

step_tests() {
  for name in "${suites[@]}"; do
    "$REPRISE_BUILD/tests/bin/$name" --gtest_brief=1 --gtest_filter='*cuda*'
  done
}

step_sanitize() {
  # racecheck is a hundred times slower, so it leaves out the long sequences.
  declare -A spared=([memcheck]='' [racecheck]='*Long*:*Large*:*Extreme*:Attention.*portable:*.Forks*portable')
  # It also misses an order that passes through a third warp, as the relay's sums do.
  declare -A options=([memcheck]='' [racecheck]='--kernel-name-exclude=kns=relay')
  for tool in memcheck racecheck; do
    echo "$tool"
    # Most of the time goes to the tool's work on the host, so the suites run side by side.
    printf '%s\n' Adapt Attention BlockIndex Experts Fp8 GdnConv GdnScan Int8 Linear Norm Packed Readout \
      SingleKernels Tower |
      xargs -P 8 -I SUITE compute-sanitizer --tool "$tool" ${options[$tool]} --error-exitcode 1 \
        "$REPRISE_BUILD/tests/bin/kernel_test" --gtest_brief=1 \
        --gtest_filter="SUITE.*cuda*-${spared[$tool]}"
  done
  compute-sanitizer --tool memcheck --error-exitcode 1 "$REPRISE_BUILD/tests/bin/operations_test" \
    --gtest_brief=1 --gtest_filter='Unfused.*cuda*'
  compute-sanitizer --tool memcheck --error-exitcode 1 "$REPRISE_BUILD/bin/reprise" verify \
    examples/shapes/small-hybrid --device cuda --random-weights --spec 8
  compute-sanitizer --tool memcheck --error-exitcode 1 "$REPRISE_BUILD/tests/bin/executor_test" \
    --gtest_brief=1 --gtest_filter='CachedExperts.*cuda*:SparseState.*cuda*'
}

step_reference() {
  [ ! -d "$REPRISE_BUILD/smollm-cut" ] || export REPRISE_SMOLLM_CUT=$REPRISE_BUILD/smollm-cut
  REPRISE_LARGE_TESTS=1 "$python" -m pytest -q -s -k cuda tests/reference
}

step_commands() {
  # Each test starts the program anew, which takes a second, so the files run side by side.
  printf '%s\n' tests/tools/test_*.py tests/tools/serve/test_load.py tests/trained/test_*.py \
    tests/models/test_{mixtures,qwen4}.py tests/models/gguf/test_{activations,gguf,mixture_files}.py \
    tests/models/quantised/test_quantised.py |
    xargs -P 4 -n 1 "$python" -m pytest -q -k cuda -p no:cacheprovider --tb=short
}

step_verify() {
  for shape in $shapes; do
    for kernels in auto portable; do
      echo "$shape"
      reprise verify "examples/shapes/$shape" --kernels "$kernels"
    done
  done
}

step_bench() {
  for shape in $shapes; do
    echo "$shape"
    reprise bench prefill "examples/shapes/$shape" --tokens 107,1024,8192
    reprise bench decode "examples/shapes/$shape"
    reprise bench decode "examples/shapes/$shape" --parallel 64
  done
  reprise bench branches examples/shapes/qwen3.5-9b --parallel 64 --tokens 9400
  reprise bench kernels examples/shapes/qwen3.5-9b --parallel 64
}

step_ceilings() {
  # The first time, flash-linear-attention tunes its kernels for over a minute.
  "$python" scripts/ceilings.py examples/shapes/qwen3.5-9b
}

step_cache() {
  for name in ledger agent cache; do reprise bench "$name" examples/shapes/qwen3.5-9b; done
}

step_serve() {
  # A shape has no tokenizer. SmolLM2's is a real one, and the test model has Qwen3.5's chat format.
  local model
  model=$(mktemp -d)
  cp examples/shapes/qwen3.5-9b/config.json "$model"
  cp "$REPRISE_BUILD/smollm-cut/uncut-tokenizer.json" "$model/tokenizer.json" ||
    cp tests/trained/model/tokenizer.json "$model"
  reprise bench serve "$model" --chat-template tests/trained/model/chat_template.jinja
  rm -r "$model"
}

step_load() {
  local workloads=cold,decode,stall,agents8,agents64,chats16,chats64,chats64-recommended,chats256
  local model
  model=$(mktemp -d)
  cp examples/shapes/qwen3.5-9b/config.json "$model"
  "$python" scripts/numbered_tokenizer.py 248320 >"$model/tokenizer.json"
  reprise bench serve "$model" --workloads $workloads
  reprise bench serve "$model" --workloads cold,chats64,chats256 --no-cache
  rm -r "$model"
}

step_structured() {
  "$python" -m scripts.structured_load examples/shapes/qwen3.5-9b \
    "$REPRISE_BUILD/smollm-cut/uncut-tokenizer.json" --reprise "$REPRISE_BUILD/bin/reprise"
}

step_kv() {
  reprise bench kv examples/shapes/qwen3.5-9b --tokens 8192,64000
  reprise bench kv examples/shapes/qwen3.5-9b --tokens 68000 --kv bf16 --kv-resident 32768
}

step_disk() {
  reprise bench disk examples/shapes/qwen3.5-9b
  reprise bench disk examples/shapes/qwen3.5-9b --kv-resident 32768
}

step_spec() {
  reprise verify examples/shapes/qwen3.5-9b --spec 8
  reprise bench spec examples/shapes/qwen3.5-9b --spec 4
}

step_weights() {
  local shape=examples/shapes/qwen3.5-9b
  for kernels in auto portable; do reprise verify $shape --weights q4_k --kernels $kernels; done
  for name in tree ledger; do reprise bench $name $shape --weights q4_k; done
  for weights in q4_k fp8 iq3_s iq2_xs int4_g128 nvfp4_scaled; do
    echo "$weights"
    reprise bench decode $shape --weights $weights
    reprise bench prefill $shape --weights $weights --tokens 8192
  done
  # The 27B as on a card of 24 GB. The second turn hits.
  "$python" -c 'for n in 64000, 64100: print({"prompt": [*range(n)], "max_tokens": 8})' | tr "'" '"' |
    reprise run examples/shapes/qwen3.5-27b --weights q4_k --kv int8 --kernels portable \
      --device-memory-mib 22000 --requests -
}

step_activations() {
  local shape=examples/shapes/qwen3.5-9b
  for choice in "fp8 --activations fp8" "q4_k --activations int8 --kernels portable"; do
    echo "$choice"
    reprise verify $shape --weights $choice
    reprise bench prefill $shape --weights $choice --tokens 8192
    reprise bench decode $shape --weights $choice
  done
  reprise bench prefill $shape --weights q4_k --kernels portable --tokens 8192
  reprise bench decode $shape --weights q4_k --kernels portable
  # No encoding should be slower than bf16 at any of these row counts.
  for weights in bf16 q8_0 q4_k q6_k iq3_s fp8; do
    echo "$weights"
    reprise bench prefill $shape --weights $weights --tokens 16,32,64,128,256,8192
  done
  for sequences in 32 64; do reprise bench decode $shape --weights q4_k --parallel $sequences; done
}

step_experts() {
  local shape=examples/shapes/qwen3.5-35b-a3b
  for kernels in auto portable; do reprise verify $shape --kernels $kernels; done
  for name in tree ledger; do reprise bench $name $shape; done
  reprise bench prefill $shape --tokens 1024,8192
  for weights in bf16 q4_k; do reprise bench decode $shape --weights $weights; done
  reprise bench kernels $shape --tokens 1024,8192
  local model
  model=$(mktemp -d)
  cp $shape/config.json "$model"
  "$python" scripts/numbered_tokenizer.py 248320 >"$model/tokenizer.json"
  reprise bench serve "$model" --workloads chats16,chats64
  rm -r "$model"
}

step_qwen4() {
  local shape=examples/shapes/qwen3.8-flash-next
  reprise verify $shape --spec 4
  for name in tree ledger; do reprise bench $name $shape; done
  reprise bench prefill $shape --tokens 8192
  reprise bench decode $shape --tokens 1000,8192,128000
  reprise bench kernels $shape
}

# The same model as on a card of 24 GB.
step_split() {
  local model="examples/shapes/qwen3.8-flash-next --device-memory-mib 22000"
  reprise verify $model --kv int8 --expert-cache 100 --kv-resident 64
  reprise bench prefill $model --kv int8 --tokens 8192
  reprise bench experts $model --kv int8 --hit-rate 0.85
  reprise bench ledger $model --kv int8 --spec 4
  for kv in int8 k8v4 k16v8; do
    reprise bench disk $model --kv $kv --kv-resident 32768
    reprise bench kv $model --kv $kv --kv-resident 32768 --tokens 68000
  done
}

step_images() {
  reprise verify examples/shapes/qwen3.5-9b-vision
  reprise bench images examples/shapes/qwen3.5-9b-vision
}

step_adapters() {
  local shape=examples/shapes/qwen3.5-9b adapters=(--lora-modules {a..h}=examples/adapter)
  for weights in bf16 q4_k; do reprise verify $shape --weights $weights "${adapters[@]}"; done
  reprise bench decode $shape --parallel 64
  reprise bench decode $shape --parallel 64 "${adapters[@]}"
}

step_remote() {
  "$python" scripts/local_s3.py "${WEED:-$(scripts/weed.sh)}" "$REPRISE_BUILD/bin/reprise" bench remote \
    examples/shapes/qwen3.5-9b --cache-remote s3://reprise --device cuda --random-weights
}

step_profile() {
  reprise bench calibrate examples/shapes/qwen3.5-9b --cache-dir "${TMPDIR:-/tmp}" -o "$out/profile.json"
  reprise bench predict examples/shapes/qwen3.5-9b --profile "$out/profile.json"
}

step_compare() {
  local model="examples/shapes/qwen3.5-9b --device cuda --random-weights"
  "$python" scripts/compare_builds.py "$BASELINE" "$REPRISE_BUILD/bin/reprise" \
    "bench prefill $model --tokens 107,1024,8192" "bench decode $model" \
    "bench decode $model --parallel 64" "bench decode ${model/9b/0.8b}" \
    "bench branches $model --parallel 64 --tokens 9400" "bench tree $model" \
    "bench ledger $model" "bench agent $model" "bench cache $model" "bench spec $model --spec 4"
}

# It needs dist/ from scripts/package.sh.
step_wheel() {
  LD_LIBRARY_PATH=${LD_LIBRARY_PATH%build/gpu/lib} MODEL=$PWD/tests/trained/model \
    VENV_OPTIONS=--system-site-packages scripts/check-wheel.sh dist/*.whl "$python"
}

step_tree() {
  reprise bench tree examples/shapes/qwen3.5-9b
}

[ $# -gt 0 ] || set -- tests sanitize reference commands verify bench tree cache serve kv \
  disk spec load structured weights activations experts qwen4 split images adapters remote wheel profile ceilings
status=0
for step; do
  declare -F "step_$step" >/dev/null || { echo "there is no step '$step'" >&2; exit 2; }
  # A step stops at its first failure, and the next one still runs.
  set +e
  (set -e; "step_$step") 2>&1 | tee "$out/$step.log"
  result=$?
  set -e
  [ $result = 0 ] || status=1
  echo "== $step: status $result after $SECONDS s"
done
exit $status
