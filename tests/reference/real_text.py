"""Real text for real weights, and a cut of SmolLM2 that is small enough to copy to a GPU host.

python -m tests.reference.real_text FOLDER writes the cut.
"""

import csv
import inspect
import json
import sys
import textwrap
from pathlib import Path
from pydoc_data.topics import topics

from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from tests.support.checkpoints import download_smollm
from tests.support.command import ROOT

TOKENS = 2001
CUT_LAYERS = 3
CUT_COMMON_TOKENS = 1024


def prose_tokens(folder: Path) -> list[int]:
    """The start of a chapter of Python's own manual."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenizer.encode(topics["types"]).ids[:TOKENS]


def varied_text() -> str:
    """Prose, Python, C++, JSON, Markdown, a chat template, and numbers, in turn."""
    files = [
        "kernels/attention/attention_cpu.cpp",
        "tools/simulate/profiles/h100.json",
        "docs/scoring.md",
        "tests/trained/model/chat_template.jinja",
    ]
    texts = [
        topics["types"],
        inspect.getsource(textwrap),
        *((ROOT / name).read_text() for name in files),
    ]
    texts += [" ".join(f"{i} x {i + 7} = {i * (i + 7)}." for i in range(90)), topics["exceptions"]]
    return "\n\n".join(text[:3500] for text in [*texts, inspect.getsource(csv)])


def write_cut(source: Path, folder: Path) -> None:
    """Keeps the first layers, the commonest tokens and those of the text, saved as tokens.json."""
    tokens = prose_tokens(source)
    kept = sorted({*range(CUT_COMMON_TOKENS), *tokens})
    weights = {
        name: weight[kept] if "embed_tokens" in name else weight
        for name, weight in load_file(source / "model.safetensors").items()
        if ".layers." not in name or int(name.split(".")[2]) < CUT_LAYERS
    }
    config = json.loads((source / "config.json").read_text())
    config |= {"num_hidden_layers": CUT_LAYERS, "vocab_size": len(kept)}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "uncut-tokenizer.json").write_bytes((source / "tokenizer.json").read_bytes())
    (folder / "tokens.json").write_text(json.dumps([kept.index(token) for token in tokens]))


if __name__ == "__main__":
    write_cut(download_smollm(), Path(sys.argv[1]))
