"""Times Reprise, what the card can do at best, and its peers, all in one run on random data.

    scripts/ceilings.py examples/shapes/qwen3.5-9b [--llama-bench PATH --gguf FILE]

The ceilings and the peers' kernels need PyTorch with CUDA; flash-linear-attention is used if it is
installed. With --device cpu only Reprise and llama.cpp are timed.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Row = dict[str, Any]
Products = Counter[tuple[int, int]]

DECODE_CONTEXT = 1000
WIDE_BATCH = 64
GDN_HEAD = 128
SETTLING_SECONDS = 0.2


@dataclass
class Reprise:
    command: list[str]
    model: Path

    def bench(self, name: str, *options: object) -> list[Row]:
        line = [self.command[0], "bench", name, str(self.model), "--json", *self.command[1:]]
        output = subprocess.check_output([*line, *map(str, options)], text=True)
        return [json.loads(row) for row in output.splitlines()]


def report(work: str, ours: float, other: str, theirs: float, unit: str = "ms") -> None:
    print(f"{work:<26}{ours:>9.2f} {unit}   {other:<24}{theirs:>9.2f} {unit}{ours / theirs:>7.2f}x")


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def median_ms(work: Callable[[], object], repeats: int = 7) -> float:
    """Of replays of a graph, back to back, once the card's clock has settled under that load."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    settled = time.perf_counter() + SETTLING_SECONDS
    while time.perf_counter() < settled:
        graph.replay()
        torch.cuda.synchronize()
    marks = [torch.Event(enable_timing=True) for _ in range(repeats + 3)]
    for mark in marks:
        graph.replay()
        mark.record()
    marks[-1].synchronize()
    return statistics.median(marks[i].elapsed_time(marks[i + 1]) for i in range(2, repeats + 2))


def copy_bandwidth() -> float:
    """GB/s, reads and writes together. A graph would give a plain copy to a slower engine."""
    source = random(1 << 30)
    target = torch.empty_like(source)
    return 2 * source.nbytes / 1e6 / median_ms(lambda: torch.neg(source, out=target))


def products_of(profile: list[Row]) -> Products:
    """In the order that they run, so the vocabulary's is the last."""
    products: Products = Counter()
    for row in profile:
        if row["step"] == "prefill" and "linear" in row["kernel"]:
            *_, outputs, _, inputs = row["kernel"].split()
            products[int(outputs), int(inputs)] += row["launches"]
    return products


def time_products(weights: list[torch.Tensor], tokens: int, read_rows: int) -> float:
    inputs = {width: random(tokens, width) for width in {weight.shape[1] for weight in weights}}

    def multiply() -> None:
        for weight in weights[:-1]:
            functional.linear(inputs[weight.shape[1]], weight)
        functional.linear(inputs[weights[-1].shape[1]][:read_rows], weights[-1])

    return median_ms(multiply)


def time_cudnn(config: Row, tokens: int) -> float:
    q, k, v = (
        random(1, config[heads], tokens, config["head_dim"])
        for heads in ("num_attention_heads", "num_key_value_heads", "num_key_value_heads")
    )
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return median_ms(
            lambda: functional.scaled_dot_product_attention(
                q, k, v, is_causal=True, enable_gqa=True
            )
        )


def time_fla(config: Row, tokens: int) -> float:
    rule = importlib.import_module("fla.ops.gated_delta_rule").chunk_gated_delta_rule
    shape = (1, tokens, config["linear_num_value_heads"])
    q, k = (functional.normalize(random(*shape, GDN_HEAD), dim=-1) for _ in range(2))
    v, g, beta = random(*shape, GDN_HEAD), -random(*shape).float().abs(), random(*shape).sigmoid()
    return median_ms(lambda: rule(q, k, v, g, beta, output_final_state=True))


def compare_kernels(reprise: Reprise, profile: list[Row], tokens: int) -> None:
    config = json.loads((reprise.model / "config.json").read_text())
    config = config.get("text_config", config)
    ours = {row["kernel"]: row["each_us"] for row in profile if row["step"] == "prefill"}
    report(
        "attention, a layer", ours["attention"], "cuDNN", 1000 * time_cudnn(config, tokens), "us"
    )
    if "gdn_scan" not in ours:
        return
    try:
        theirs = 1000 * time_fla(config, tokens)
    except ImportError as error:
        print(f"flash-linear-attention is left out: {error}")
    else:
        report("scan, a layer", ours["gdn_scan"], "flash-linear-attention", theirs, "us")


def compare_with_ceilings(reprise: Reprise, prefills: dict[int, float], decode: float) -> None:
    longest = max(prefills)
    wide = reprise.bench("decode", "--parallel", WIDE_BATCH)[0]["median_ms"]
    profile = reprise.bench("kernels", "--tokens", longest)
    bandwidth = copy_bandwidth()
    print(f"copy bandwidth {bandwidth:.0f} GB/s")
    weights = [random(*shape) / shape[1] ** 0.5 for shape in products_of(profile).elements()]
    for tokens, ours in prefills.items():
        report(f"prefill of {tokens}", ours, "products alone", time_products(weights, tokens, 1))
    weight_bytes = sum(weight.nbytes for weight in weights)
    report("decode", decode, "reading the weights", weight_bytes / 1e6 / bandwidth)
    report("decode", decode, "products alone", time_products(weights, 1, 1))
    alone = time_products(weights, WIDE_BATCH, WIDE_BATCH)
    report(f"decode of {WIDE_BATCH}", wide, "products alone", alone)
    compare_kernels(reprise, profile, longest)


def compare_with_llama(command: list[str], prefills: dict[int, float], decode: float) -> None:
    """Of its runs with and without flash attention, the faster counts."""

    def best_ms(*options: object) -> float:
        line = [*command, "-o", "json", "-fa", "0,1", *map(str, options)]
        rows = json.loads(subprocess.check_output(line, text=True))
        return float(min(statistics.median(row["samples_ns"]) for row in rows)) / 1e6

    for tokens, ours in prefills.items():
        theirs = best_ms("-p", tokens, "-n", 0, "-b", tokens, "-ub", min(tokens, 2048))
        report(f"prefill of {tokens}", ours, "llama.cpp", theirs)
    report("decode", decode, "llama.cpp", best_ms("-p", 0, "-n", 32, "-d", DECODE_CONTEXT) / 32)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a folder with a config.json")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--tokens", help="lengths to prefill (default: 107,1024,8192; 512 on a CPU)"
    )
    parser.add_argument("--llama-bench", help="llama.cpp's benchmark program")
    parser.add_argument("--gguf", help="the same model for it, in bf16")
    arguments = parser.parse_args()
    if (arguments.llama_bench is None) != (arguments.gguf is None):
        parser.error("--llama-bench and --gguf go together")

    on_gpu = arguments.device == "cuda"
    binary = Path(os.environ.get("REPRISE_BUILD", "build")) / "bin/reprise"
    options = [
        "--random-weights",
        "--device",
        arguments.device,
        "--threads",
        str(arguments.threads),
    ]
    reprise = Reprise([str(binary), *options], arguments.model)
    rows = reprise.bench(
        "prefill", "--tokens", arguments.tokens or ("107,1024,8192" if on_gpu else 512)
    )
    prefills = {row["tokens"]: row["median_ms"] for row in rows}
    decode = reprise.bench("decode", "--tokens", DECODE_CONTEXT)[0]["median_ms"]
    print(f"{arguments.model.name} on {rows[0]['device']}, random weights")
    if on_gpu:
        compare_with_ceilings(reprise, prefills, decode)
        torch.cuda.empty_cache()
    if arguments.llama_bench:
        llama = [arguments.llama_bench, "-m", arguments.gguf, "-t", str(arguments.threads)]
        compare_with_llama(llama, prefills, decode)


if __name__ == "__main__":
    main()
