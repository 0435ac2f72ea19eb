"""The tokenizer gives the ids and the text that Python's `tokenizers` gives."""

import json
import random
import subprocess
import unicodedata
from collections.abc import Callable
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, processors
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from tokenizers.trainers import BpeTrainer

from tests.models.tokenizer.awkward_text import awkward_texts

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = sorted(ByteLevel.alphabet())


class Twins:
    """One tokenizer.json, loaded by Python and by the driver."""

    def __init__(self, build: Path, path: Path) -> None:
        self.command = [str(build / "tests/bin/tokenizer_driver"), str(path)]
        self.python = Tokenizer.from_file(str(path))
        self.added = [token.content for token in self.python.get_added_tokens_decoder().values()]

    def run(self, mode: str, lines: list[str]) -> list[str]:
        stdin = "".join(line + "\n" for line in lines)
        # The limit is far above any linear run, and far below a quadratic one over a megabyte.
        done = subprocess.run(
            [*self.command, mode], input=stdin, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def assert_same_ids(self, texts: list[str], mode: str = "encode") -> None:
        self.python.encode_special_tokens = mode == "encode-plain"
        wanted = self.python.encode_batch_fast(texts, add_special_tokens=mode == "encode-special")
        found = self.run(mode, [text.encode().hex() for text in texts])
        different = [
            ascii(text[:200])
            for text, line, encoding in zip(texts, found, wanted, strict=True)
            if list(map(int, line.split())) != encoding.ids
        ]
        assert not different[:5], f"{len(different)} of {len(texts)} texts differ"


def trained() -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Its merges cross the edges of words, so that a wrong split changes the ids."""
    tokenizer = Tokenizer(BPE())
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = BpeTrainer(vocab_size=3000, initial_alphabet=BYTES, show_progress=False)
    tokenizer.train_from_iterator(awkward_texts(seed=1, count=1500), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [(left, right) for left, right in model["merges"]]


def smollm2_file() -> Path:
    try:
        return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    except LocalEntryNotFoundError:
        pytest.skip("SmolLM2's tokenizer is not cached, and the hub cannot be reached")


def qwen(class_name: str) -> Tokenizer:
    import transformers

    vocab, merges = trained()
    tokenizer = getattr(transformers, class_name)(vocab=vocab, merges=merges)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in ["<think>", "</think>"]])
    return tokenizer.backend_tokenizer


def llama3() -> Tokenizer:
    vocab, merges = trained()
    # Some tokens can then be reached only as whole words, and some merges precede their parts.
    merges = [merge for rank, merge in enumerate(merges) if rank % 7]
    random.Random(2).shuffle(merges)
    tokenizer = Tokenizer(BPE(vocab, merges, ignore_merges=True))
    tokenizer.pre_tokenizer = Sequence(
        [Split(Regex(LLAMA3_PATTERN), "isolated"), ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    start = "<|begin_of_text|>"
    tokenizer.add_special_tokens([start, "<|eot_id|>"])
    template = processors.TemplateProcessing(f"{start} $A", special_tokens=[(start, len(vocab))])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def every_option() -> Tokenizer:
    vocab, merges = trained()
    for missing in "_xĀ":
        vocab[f"<was {missing}>"] = vocab.pop(missing)
        merges = [merge for merge in merges if missing not in merge]
    tokenizer = Tokenizer(BPE(vocab, merges, unk_token="<was x>", fuse_unk=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC()])
    tokenizer.pre_tokenizer = Sequence(
        [
            Split("...", "removed"),
            Split(Regex(r"[^\t]+"), "removed", invert=True),
            Sequence([Digits(individual_digits=False), ByteLevel(add_prefix_space=True)]),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(
        [
            AddedToken("<l>", lstrip=True, normalized=False),
            AddedToken("<r>", rstrip=True, normalized=False, special=True),
            AddedToken("<lr>", lstrip=True, rstrip=True),
            AddedToken("<l><l>", normalized=False),
            AddedToken("word", single_word=True),
            AddedToken("Word", single_word=True, rstrip=True, normalized=False),
            AddedToken("<к\u0301>", normalized=True),
            AddedToken("<n>", normalized=True, special=True),
            AddedToken("  \n", normalized=False),
        ]
    )
    ends = [("<r>", tokenizer.token_to_id("<r>"))]
    tokenizer.post_processor = processors.TemplateProcessing("<r> $A <r>", special_tokens=ends)
    return tokenizer


BUILDERS: dict[str, Callable[[], Tokenizer]] = {
    "qwen3_5": lambda: qwen("Qwen3_5Tokenizer"),
    "qwen2": lambda: qwen("Qwen2Tokenizer"),
    "llama3": llama3,
    "every_option": every_option,
}
PIPELINES = ["smollm2", *BUILDERS]
Load = Callable[[str], Twins]


@pytest.fixture(scope="module")
def load(build: Path, tmp_path_factory: pytest.TempPathFactory) -> Load:
    folder = tmp_path_factory.mktemp("tokenizers")

    def load_once(name: str) -> Twins:
        path = smollm2_file() if name == "smollm2" else folder / f"{name}.json"
        if not path.exists():
            BUILDERS[name]().save(str(path))
        return Twins(build, path)

    return load_once


@pytest.mark.parametrize("mode", ["encode", "encode-special", "encode-plain", "encode-settled"])
@pytest.mark.parametrize("name", PIPELINES)
def test_awkward_unicode(load: Load, name: str, mode: str) -> None:
    twins = load(name)
    twins.assert_same_ids(awkward_texts(seed=3, count=2000, tokens=twins.added), mode)


@pytest.mark.parametrize("name", ["smollm2", "qwen3_5", "llama3"])
def test_long_runs(load: Load, name: str) -> None:
    size = 1 << 20 if name == "qwen3_5" else 1 << 17
    units = ["a", " ", "7", " \n", "\u0301\u0323", "中"]
    load(name).assert_same_ids([unit * (size // len(unit.encode())) + "x" for unit in units])


@pytest.mark.parametrize("name", PIPELINES)
def test_decoding_of_any_ids(load: Load, name: str) -> None:
    twins = load(name)
    rng = random.Random(4)
    size = twins.python.get_vocab_size()
    # Single bytes come first in a vocabulary; the last ids are added tokens, and then padding.
    pools = [range(300), range(size), range(size - 10, size + 10)]
    rows = [[rng.choice(rng.choice(pools)) for _ in range(20)] for _ in range(2000)]
    for mode in ["decode", "decode-skip"]:
        found = twins.run(mode, [" ".join(map(str, row)) for row in rows])
        wanted = twins.python.decode_batch(rows, skip_special_tokens=mode == "decode-skip")
        assert [bytes.fromhex(line).decode() for line in found] == wanted


@pytest.mark.parametrize("stage", ["pattern", "digits", "nfc"])
def test_every_code_point(build: Path, tmp_path: Path, stage: str) -> None:
    """Checks the tables that bridge Unicode versions, over the planes that hold characters."""
    # Each probe merges with any byte beside it, unless the pre-tokenizer cuts between them.
    merges = sorted({pair for a in "a1!" for b in BYTES for pair in [(a, b), (b, a)]})
    vocab = {token: i for i, token in enumerate(BYTES + [a + b for a, b in merges])}
    tokenizer = Tokenizer(BPE(vocab, merges))
    splits = {
        "pattern": [Split(Regex(r"[\p{L}a]+|[\p{M}!]+|\p{N}+|\s"), "removed", invert=True)],
        "digits": [Digits(individual_digits=True)],
        "nfc": [],
    }
    tokenizer.pre_tokenizer = Sequence([*splits[stage], ByteLevel(False, use_regex=False)])
    codes = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)]
    probes = [chr(code) for code in codes]
    if stage == "nfc":
        tokenizer.normalizer = normalizers.NFC()
        marks = [c for c in probes if unicodedata.category(c)[0] == "M"]
        probes = [f"{c}{unicodedata.normalize('NFD', c)} " for c in probes]
        probes += [f"a\u0345{c}\u0334\u0301 " for c in marks]
        probes += [f"가{chr(jamo)}\u1100{chr(jamo)} " for jamo in range(0x1100, 0x1200)]
    else:
        probes = [f"a{c}1{c}!" if stage == "pattern" else f"a{c}" for c in probes]
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    texts = ["".join(probes[i : i + 32]) for i in range(0, len(probes), 32)]
    Twins(build, tmp_path / "tokenizer.json").assert_same_ids(texts)
