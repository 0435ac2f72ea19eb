"""Prints the engine's accuracy on each skill, and how often the drafter agrees with the trunk."""

import argparse
from pathlib import Path

import torch
from tokenizers import Tokenizer

from tests.support.command import Reprise
from tests.trained.conversations import SKILLS, Conversation
from tests.trained.network import Network
from tests.trained.text import MODEL, prompt_and_answer
from tests.trained.words import Words


def examples(skill: str, count: int) -> list[tuple[str, str]]:
    """Prompts and answers, from seeds that training does not use."""
    draw = Words(f"held out {skill}")
    return [prompt_and_answer(Conversation(draw, skill)) for _ in range(count)]


def mistakes(reprise: Reprise, model: Path, cases: list[tuple[str, str]], *options) -> list[tuple]:
    """The right answer and the engine's, wherever they differ at all."""
    requests = [
        {"prompt": prompt, "max_tokens": len(right.encode()) + 1} for prompt, right in cases
    ]
    answers = reprise.answers(requests, model, *options)
    return [
        (right, answer["text"])
        for (_, right), answer in zip(cases, answers, strict=True)
        if (answer["text"], answer["finish_reason"]) != (right, "stop")
    ]


def agreement(model: Path, cases: list[tuple[str, str]]) -> float:
    """The share of answer tokens, after the first, where both have the same likeliest token."""
    network = Network.load(model)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    same = []
    for prompt, answer in cases:
        trunk, drafter = network(torch.tensor(tokenizer.encode(prompt + answer).ids))
        start = len(tokenizer.encode(prompt))
        same.append(trunk[start:].argmax(-1) == drafter[start - 1 :].argmax(-1))
    return torch.cat(same).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", type=Path, default=MODEL)
    parser.add_argument("--count", type=int, default=200, help="examples of each skill")
    options = parser.parse_args()
    reprise = Reprise(options.binary, "--device", "cpu", "--threads", "1")
    torch.set_num_threads(1)
    for skill in SKILLS:
        cases = examples(skill, options.count)
        right = len(cases) - len(mistakes(reprise, options.model, cases))
        share = agreement(options.model, cases[:20])
        print(f"{skill}: {right} of {len(cases)} right; the drafter agrees on {share:.1%}")


if __name__ == "__main__":
    main()
