"""lm-eval with the model `reprise`, which scores all choices of a question as one tree.

    python -m reprise.evaluate --model reprise --model_args pretrained=MODEL --tasks TASK

Importing this module registers it. Further model arguments are engine options.
"""

import math
from collections import defaultdict
from typing import Any

from lm_eval import utils
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs

from reprise.model import Model

Ids = tuple[int, ...]


@register_model("reprise")
class RepriseLM(TemplateLM):  # type: ignore[misc]
    def __init__(self, pretrained: str, adapter: str | None = None, **options: Any) -> None:
        super().__init__()
        # lm-eval always passes these, and its device is by default "cuda:0". The engine batches by
        # itself, and takes a GPU if there is one.
        for name in ("batch_size", "max_batch_size"):
            options.pop(name, None)
        if options.get("device") != "cpu":
            options.pop("device", None)
        self.model = Model(pretrained, **options)
        self.fields = {"adapter": adapter}
        self.model_name = pretrained
        self.max_length: int = self.model.info.context - 1

    def _special(self, *names: str) -> int:
        known = self.model.info.special_tokens.to_dict()
        return self.tok_encode(next(known[name] for name in names if name in known), False)[0]

    @property
    def eot_token_id(self) -> int:
        return self._special("eos_token")

    @property
    def prefix_token_id(self) -> int:
        return self._special("bos_token", "eos_token")

    @property
    def tokenizer_name(self) -> str:
        return self.model_name.replace("/", "__")

    def tok_encode(
        self, string: str, add_special_tokens: bool | None = None, **_: Any
    ) -> list[int]:
        return self.model.tokenize(string, bool(add_special_tokens))

    def apply_chat_template(
        self, chat_history: list[dict[str, Any]], add_generation_prompt: bool = True
    ) -> str:
        return self.model.render(
            chat_history,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=not add_generation_prompt,
        )

    def _score(self, pairs: list[tuple[Ids, Ids]]) -> dict[tuple[Ids, Ids], list[float]]:
        """The log-probability of each token of each choice, after its context."""
        trees: dict[Ids, dict[Ids, None]] = defaultdict(dict)
        for context, choice in pairs:
            if choice:
                trees[context][choice] = None
        # In this order, neighbours share the most.
        contexts = sorted(trees)
        requests = ({"prompt": context, "candidates": list(trees[context])} for context in contexts)
        answers = self.model.score(requests, None, **self.fields)
        return defaultdict(list) | {
            (context, choice): candidate.token_logprobs
            for context, answer in zip(contexts, answers, strict=True)
            for choice, candidate in zip(trees[context], answer.candidates, strict=True)
        }

    def _greedy(self, scores: dict[tuple[Ids, Ids], list[float]]) -> set[tuple[Ids, Ids]]:
        """The choices whose every token is the likeliest. Only doubtful tokens are looked into, one
        after another, so most choices are settled by their first."""
        doubts = {
            pair: [at for at, logprob in enumerate(logprobs) if logprob <= math.log(0.5)]
            for pair, logprobs in scores.items()
        }
        while asked := {
            (context, choice): context + choice[: places[0]]
            for (context, choice), places in doubts.items()
            if places
        }:
            prompts = sorted(set(asked.values()))
            answers = self.model.generate(
                ({"prompt": prompt} for prompt in prompts),
                stream=False,
                max_tokens=1,
                top_logprobs=1,
                **self.fields,
            )
            best = {
                prompt: answer.top_logprobs[0][0].logprob
                for prompt, answer in zip(prompts, answers, strict=True)
            }
            for pair, prompt in asked.items():
                if scores[pair][doubts[pair].pop(0)] < best[prompt]:
                    del doubts[pair]
        return set(doubts)

    def _loglikelihood_tokens(
        self, requests: list[tuple[Any, list[int], list[int]]], **_: Any
    ) -> list[tuple[float, bool]]:
        # What does not fit the context is cut from the start.
        pairs = [
            (
                tuple(context[max(len(context) + len(choice) - self.max_length - 1, 0) :]),
                tuple(choice),
            )
            for _, context, choice in requests
        ]
        scores = self._score(pairs)
        greedy = self._greedy(scores)
        results = [(sum(scores[pair]), pair in greedy or not pair[1]) for pair in pairs]
        for (key, *_ids), result in zip(requests, results, strict=True):
            self.cache_hook.add_partial("loglikelihood", key, result)
        return results

    def loglikelihood_rolling(self, requests: list[Any], **_: Any) -> list[float]:
        def windows_of(text: str) -> list[tuple[Ids, Ids]]:
            windows = utils.get_rolling_token_windows(
                self.tok_encode(text), self.prefix_token_id, self.max_length, context_len=1
            )
            return [
                (tuple(context), tuple(rest))
                for context, rest in map(utils.make_disjoint_window, windows)
            ]

        texts = [windows_of(*request.args) for request in requests]
        scores = self._score([window for windows in texts for window in windows])
        return [sum(sum(scores[window]) for window in windows) for windows in texts]

    def generate_until(self, requests: list[Any], **_: Any) -> list[str]:
        def body_of(context: str, settings: dict[str, Any]) -> dict[str, Any]:
            fields = dict(normalize_gen_kwargs(settings))
            longest = fields.pop("max_gen_toks")
            fields["stop"] = [stop for stop in fields.pop("until") if stop]
            if not fields.pop("do_sample"):
                fields["temperature"] = 0
            prompt = self.tok_encode(context)[-max(self.max_length - longest, 1) :]
            return fields | {"prompt": prompt, "max_tokens": longest}

        answers = self.model.generate(
            (body_of(*request.args) for request in requests), stream=False, **self.fields
        )
        for request, answer in zip(requests, answers, strict=True):
            self.cache_hook.add_partial("generate_until", request.args, answer.text)
        return [answer.text for answer in answers]


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
