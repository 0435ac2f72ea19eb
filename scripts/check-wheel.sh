#!/usr/bin/env bash
# Installs a wheel, or anything else that pip takes, in a new environment, and tries it as a user would.
#
#   scripts/check-wheel.sh WHEEL [PYTHON]
#
# For a host without a network, MODEL names another model than SmolLM2, and VENV_OPTIONS can lend
# the host's packages.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
model=${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${2:-python3}" -m venv ${VENV_OPTIONS:+"$VENV_OPTIONS"} "$work/venv"
export PATH=$work/venv/bin:$PATH

start=$(date +%s%3N)
pip install --quiet "$1"
installed=$(date +%s%3N)
cd "$work"
export HF_HOME=$work/hub
reprise run "$model" --prompt Hello --max-tokens 1
echo "pip took $((installed - start)) ms, and the first token came after $(($(date +%s%3N) - start))"

question="Repeat: The capital of France is Paris."
reprise run "$model" "$question" --temperature 0 --max-tokens 40 </dev/null | grep Paris
exec 3< <(exec reprise serve "$model" --port 0)
server=$!
read -r url <&3
trap 'kill $server; rm -rf "$work"' EXIT
body='{"messages": [{"role": "user", "content": "'$question'"}], "temperature": 0, "max_tokens": 40}'
served=$(python -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1], sys.argv[2].encode()).read().decode())' \
  "$url/v1/chat/completions" "$body")
# A server takes all of a GPU's memory, which would leave the package the CPU, and so other bits.
kill $server
cat <&3 >/dev/null
trap 'rm -rf "$work"' EXIT
python - "$model" "$body" "$served" <<'END'
import json, sys
import reprise

model, body, served = sys.argv[1:]
wanted = json.loads(served)["choices"][0]["logits_hash"]
assert wanted == reprise.Model(model, context=1024).chat(json.loads(body)).logits_hash
print("the server and the package agree:", wanted)
END

pip install --quiet pytest
native=$(python -c 'import reprise; print(reprise.__path__[0])')/native
REPRISE_BUILD=$native python -m pytest -q -p no:cacheprovider "$root/tests/tools/test_numerics.py"
