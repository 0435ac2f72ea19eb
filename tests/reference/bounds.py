"""The bound on our error: twice that of transformers' own bf16 run, against its fp32 run."""

from collections.abc import Callable

import torch

FACTOR = 2
# Scores each next token, and the likeliest few in its place.
SCORE_PROMPT = {"max_tokens": 0, "prompt_logprobs": 5}


def assert_within_bounds(
    label: str, answer: dict, tokens: list[int], reference: Callable[[torch.dtype], torch.Tensor]
) -> None:
    """`answer` is to a request with SCORE_PROMPT. Row i of a reference scores token i + 1."""
    tops = answer["prompt_top_logprobs"]
    ids = [
        [token] + [entry["id"] for entry in top]
        for token, top in zip(tokens[1:], tops, strict=True)
    ]
    ours = torch.tensor(
        [
            [logprob] + [entry["logprob"] for entry in top]
            for logprob, top in zip(answer["prompt_logprobs"], tops, strict=True)
        ]
    )
    exact, rounded = (
        reference(dtype).cpu().gather(1, torch.tensor(ids))
        for dtype in (torch.float32, torch.bfloat16)
    )
    our_error, their_error = (ours - exact).abs(), (rounded - exact).abs()
    print(
        f"\n{label}: mean error {our_error.mean():.5f} against {their_error.mean():.5f}, "
        f"largest {our_error.max():.4f} against {their_error.max():.4f}"
    )
    assert our_error.mean() <= FACTOR * their_error.mean()
    assert our_error.max() <= FACTOR * their_error.max()
