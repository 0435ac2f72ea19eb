"""Packs conversations into batches of one shape."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from tokenizers import Tokenizer

from tests.trained.conversations import FORCED, Conversation, draw_conversation
from tests.trained.text import render
from tests.trained.words import Words

MOST_SEQUENCES = 192


class Batches(torch.utils.data.IterableDataset):
    """Endless. A batch is four arrays end to end, and (skill, start, end) for each last answer.

    tokens, positions, learned: [rows * width], where no conversation crosses the end of a row.
    bounds: where each conversation or run of padding starts, filled up with rows * width.
    """

    def __init__(self, tokenizer: Tokenizer, rows: int, width: int) -> None:
        self.tokenizer = tokenizer
        self.rows = rows
        self.width = width
        marks = ["<|im_start|>", "<|im_end|>", "assistant", "<think>", "</think>", "<tool_call>"]
        self.ids = {mark: tokenizer.token_to_id(mark) for mark in marks}

    def answers(self, conversation: Conversation, tokens: np.ndarray) -> list[tuple[int, int]]:
        """The half-open ranges of tokens that the model would have to produce."""
        ids = self.ids
        starts = np.flatnonzero(tokens == ids["<|im_start|>"])
        ends = np.flatnonzero(tokens == ids["<|im_end|>"]) + 1
        own = tokens[starts + 1] == ids["assistant"]
        messages = [message for message in conversation.messages if message["role"] == "assistant"]
        ranges = []
        for message, start, end in zip(messages, starts[own] + 3, ends[own], strict=True):
            if message["given"] is None:
                continue
            if tokens[start] == ids["<think>"]:
                closed = message["given"] or not message["reasoning_content"]
                start += 2 + (np.argmax(tokens[start:] == ids["</think>"]) if closed else 0)
            if message["given"].startswith(FORCED):
                start += len(self.tokenizer.encode(message["given"]))
            ranges.append((int(start), int(end)))
        return ranges

    def examples(self) -> Iterator[tuple[str, np.ndarray, list[tuple[int, int]]]]:
        worker = torch.utils.data.get_worker_info()
        for stock in itertools.count():
            draw = Words(f"training {worker.id if worker else 0} {stock}")
            conversations = [draw_conversation(draw) for _ in range(300)]
            encodings = self.tokenizer.encode_batch_fast([render(each) for each in conversations])
            for conversation, encoding in zip(conversations, encodings, strict=True):
                if len(encoding) <= self.width:
                    tokens = np.array(encoding.ids)
                    yield conversation.skill, tokens, self.answers(conversation, tokens)

    def __iter__(self) -> Iterator[tuple[np.ndarray, list[tuple[str, int, int]]]]:
        examples = self.examples()
        waiting = []
        size = self.rows * self.width
        while True:
            tokens, positions, learned = np.zeros((3, size), np.int32)
            bounds, last_answers = [], []
            used = [0] * self.rows
            queue, waiting = itertools.chain(waiting, examples), []
            while len(waiting) < 4 and len(bounds) < MOST_SEQUENCES - self.rows:
                skill, ids, answers = example = next(queue)
                row = next((r for r, n in enumerate(used) if n + len(ids) <= self.width), None)
                if row is None:
                    waiting.append(example)
                    continue
                at = row * self.width + used[row]
                used[row] += len(ids)
                bounds.append(at)
                tokens[at : at + len(ids)] = ids
                positions[at : at + len(ids)] = np.arange(len(ids))
                for start, end in answers:
                    learned[at + start : at + end] = 1
                last_answers.append((skill, at + start, at + end))
            bounds += [row * self.width + count for row, count in enumerate(used)]
            bounds = sorted(bounds) + [size] * (MOST_SEQUENCES + 1 - len(bounds))
            parts = [tokens, positions, learned, bounds]
            yield np.concatenate(parts, dtype=np.int32), last_answers


def unpack(batch: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Tokens, positions, learned and bounds."""
    return batch.split((len(batch) - MOST_SEQUENCES - 1) // 3)
