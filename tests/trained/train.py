"""Trains the model for a fixed time, and writes its checkpoint folder."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
import transformers as hf
from torch import Tensor

from tests.trained import packed
from tests.trained.batches import Batches, unpack
from tests.trained.muon import Muon
from tests.trained.network import Network, make_config
from tests.trained.text import train_tokenizer

MUON_RATE = 4e-3
ADAM_RATE = 1.5e-3
DRAFTER_WEIGHT = 0.3
REPORT_EVERY = 1000
REPORTED_STEPS = 30


@torch.no_grad()
def initialise(network: Network) -> None:
    """Each linear layer starts with one head of short memory and one of long."""
    for name, weight in network.named_parameters():
        if name.endswith("A_log"):
            weight.copy_(torch.linspace(0.5, -2.5, len(weight)))
        elif name.endswith("dt_bias"):
            weight.fill_(-2)
        elif "conv1d" in name:
            weight.normal_(0, 0.4)
        elif "embed_tokens" in name:
            weight.normal_(0, 0.1)
        elif weight.dim() == 2:
            to_residual = any(part in name for part in ("o_proj", "out_proj", "down_proj"))
            weight.normal_(0, 0.005 if to_residual else 0.03)


class Trainer:
    def __init__(self, network: Network, rows: int, device: torch.device) -> None:
        self.network = network
        self.rows = rows
        self.dropped = torch.zeros((), dtype=torch.int64, device=device)
        matrices, others = [], []
        for name, weight in network.named_parameters():
            is_matrix = weight.dim() == 2 and len(weight) > 16 and "embed_tokens" not in name
            (matrices if is_matrix else others).append(weight)
        self.muon = Muon(matrices, torch.zeros((), device=device))
        self.adam_rate = torch.zeros((), device=device)
        self.adam = torch.optim.Adam(
            others, self.adam_rate, (0.9, 0.98), fused=True, capturable=device.type == "cuda"
        )

    def set_rate(self, share: float) -> None:
        self.muon.rate.fill_(share * MUON_RATE)
        self.adam_rate.fill_(share * ADAM_RATE)

    def step(self, batch: Tensor) -> tuple[Tensor, ...]:
        """Returns both losses, and which tokens the trunk would not have chosen."""
        network = self.network
        tokens, positions, learned, bounds = (part.clone() for part in unpack(batch))
        table = network.model.embed_tokens.weight
        with torch.autocast(batch.device.type, enabled=batch.is_cuda, cache_enabled=False):
            trunk, drafter = packed.hidden_states(network, tokens, positions, bounds, self.rows)
            loss, wrong = packed.judge(
                network.model.norm, table, trunk, tokens.roll(-1), learned.roll(-1)
            )
            draft_loss, _ = packed.judge(
                network.mtp.norm, table, drafter, tokens.roll(-2), learned.roll(-2)
            )
        network.zero_grad()
        (loss + DRAFTER_WEIGHT * draft_loss).backward()
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        # One batch whose gradient is not finite would otherwise ruin every weight.
        self.dropped += ~norm.isfinite()
        for weight in network.parameters():
            weight.grad.nan_to_num_(0, 0, 0)
        self.muon.step()
        self.adam.step()
        return loss.detach(), draft_loss.detach(), wrong.roll(1)


def captured(step: Callable, example: Tensor) -> Callable:
    """The step as a CUDA graph."""
    batch = example.cuda()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = step(batch)

    def replay(next_batch: Tensor) -> tuple[Tensor, ...]:
        batch.copy_(next_batch)
        graph.replay()
        return results

    return replay


def train(trainer: Trainer, step: Callable, loader, deadline: float) -> None:
    """No batch comes twice, so the accuracies that it prints are on unseen conversations."""
    start = time.monotonic()
    outcomes = defaultdict(list)
    waited, asked = 0.0, start
    for count, (batch, last_answers) in enumerate(loader, 1):
        now = time.monotonic()
        waited += now - asked
        if now >= deadline:
            break
        trainer.set_rate(min(count / 100, 1, (deadline - now) / (deadline - start) / 0.85))
        loss, draft_loss, wrong = step(batch)
        if -count % REPORT_EVERY < REPORTED_STEPS:
            wrong = wrong.cpu().numpy()
            for skill, first, end in last_answers:
                outcomes[skill].append(not wrong[first:end].any())
        if count % REPORT_EVERY == 0:
            shares = (
                f"{skill} {sum(each) / len(each):.2f}" for skill, each in sorted(outcomes.items())
            )
            print(f"step {count}, {now - start:.0f} s ({waited:.0f} s waiting for data):", end=" ")
            print(f"loss {loss:.4f}, drafter {draft_loss:.4f};", *shares, flush=True)
            outcomes.clear()
            if trainer.dropped > count // 10:
                raise RuntimeError(f"{trainer.dropped} of {count} gradients were not finite")
        asked = time.monotonic()
    print(f"trained for {count - 1} steps; {trainer.dropped} gradients were not finite")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=240, help="compilation included")
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--width", type=int, default=4096, help="tokens in a row; a multiple of 64")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("high")
    torch.manual_seed(0)

    tokenizer = train_tokenizer()
    batches = Batches(tokenizer.backend_tokenizer, options.rows, options.width)
    workers = len(os.sched_getaffinity(0)) - 1 if device.type == "cuda" else 0
    loader = iter(
        torch.utils.data.DataLoader(
            batches, batch_size=None, num_workers=workers, prefetch_factor=16 if workers else None
        )
    )
    network = Network(make_config(tokenizer))
    initialise(network)
    trainer = Trainer(network.to(device), options.rows, device)
    if device.type == "cuda":
        step = captured(trainer.step, next(loader)[0])
    else:
        torch.compiler.set_stance("force_eager")
        step = trainer.step
    tokenizer.save_pretrained(options.folder)
    ends = tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"])
    hf.GenerationConfig(eos_token_id=ends, pad_token_id=ends[1]).save_pretrained(options.folder)
    try:
        train(trainer, step, loader, deadline)
    finally:
        network.save(options.folder)


if __name__ == "__main__":
    main()
