"""python -m tests.fuzz.seeds REPRISE FOLDER writes a few valid inputs for each fuzz target."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.command import ROOT, SMALL_HYBRID, Reprise

TRAINED = ROOT / "tests/trained/model"
TEMPLATES = [
    "{% for m in messages[::-1] if m.role != 'x' %}{{ loop.index }}{{ m.content }}{% endfor %}",
    "{% set n = namespace(a=[1, 2] * 3) %}{{ n.a | map('string') | join }}{{ '%5.2f' % 1.5 }}",
    "{% macro f(a, b=2) %}{{ a ** b // 3 }}{% endmacro %}{{ f(7) ~ tools | tojson(indent=2) }}",
    "{{ 'a b'.split()[1].upper().replace('B', 'é')[:1] }}{{ {'a': 1} | dictsort }}{{ range(9) }}",
]


def small_tokenizer() -> bytes:
    file = json.loads((TRAINED / "tokenizer.json").read_text())
    file["model"] |= {"vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3}, "merges": [["a", "b"]]}
    file["added_tokens"] = [
        file["added_tokens"][0] | {"id": 4 + i, "content": content, "special": i == 0}
        for i, content in enumerate(("<a>", "<c>"))
    ]
    return json.dumps(file).encode()


def small_safetensors() -> bytes:
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
        "b": {"dtype": "F32", "shape": [1], "data_offsets": [8, 12]},
    }
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(12)


def seeds(reprise: Reprise, scratch: Path) -> dict[str, list[bytes]]:
    reprise.output("compile", *SMALL_HYBRID, "--kv", "k8v4", "-o", scratch / "a.rpx")
    request = {"prompt": [1] * 70, "max_tokens": 1}
    reprise.answers([request], *SMALL_HYBRID, "--cache-dir", scratch / "cache")
    envelopes = []
    for path in sorted((scratch / "cache").iterdir()):
        data = path.read_bytes()
        end = 24 + int.from_bytes(data[20:24], "little")
        envelopes.append((len(data) - end).to_bytes(8, "little") + data[24:end])
    templates = [(TRAINED / "chat_template.jinja").read_text(), *TEMPLATES]
    return {
        "cache_entry": envelopes,
        "chat_template": [template.encode() for template in templates],
        "program": [(scratch / "a.rpx").read_bytes()[:-8]],
        "safetensors": [small_safetensors()],
        "tokenizer": [small_tokenizer()],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        inputs = seeds(Reprise(Path(sys.argv[1]), "--device", "cpu"), Path(scratch))
    for target, contents in inputs.items():
        folder = Path(sys.argv[2]) / target
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for number, content in enumerate(contents):
            (folder / str(number)).write_bytes(content)
