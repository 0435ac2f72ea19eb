"""Prompts with images, against transformers and its image processor."""

import io
from pathlib import Path

import pytest
import torch
import transformers as hf
from PIL import Image

from tests.reference.bounds import SCORE_PROMPT, assert_within_bounds
from tests.support.checkpoints import IMAGE_MARKUP, IMAGE_TOKENS, save_seeing
from tests.support.pictures import png, question

# One is rounded, one enlarged and one shrunk, and the last is a single line of tokens.
FILES = [png(0, 333, 141), png(1, 17, 40), png(2, 401, 777), png(3, 500, 30)]
PARTS = ["Look: ", FILES[0], FILES[1], " and ", FILES[2], FILES[3], "What differs among them? " * 3]
MODELS = {
    "heads of 64": {"hidden_size": 128},
    "heads of 72": {},
    # Every row takes every expert, so that no route can flip.
    "a mixture": {"name": "qwen3_5_moe_vision"},
}


def processed(folder: Path) -> dict[str, torch.Tensor]:
    processor = hf.Qwen2VLImageProcessorPil.from_pretrained(folder)
    inputs = dict(processor([Image.open(io.BytesIO(file)) for file in FILES], return_tensors="pt"))
    counts = iter(inputs["image_grid_thw"].prod(1) // 4)
    start, pad, end = IMAGE_MARKUP
    text = "".join(
        part if isinstance(part, str) else start + pad * int(next(counts)) + end for part in PARTS
    )
    ids = hf.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, return_tensors="pt"
    )["input_ids"]
    is_image = ids == IMAGE_TOKENS["image_token_id"]
    return inputs | {"input_ids": ids, "mm_token_type_ids": is_image.int()}


@pytest.mark.parametrize("name", MODELS)
def test_seeded_towers(anywhere, tmp_path, name):
    inputs = processed(save_seeing(tmp_path, **MODELS[name]))

    @torch.no_grad()
    def reference(dtype: torch.dtype) -> torch.Tensor:
        model = hf.AutoModelForImageTextToText.from_pretrained(tmp_path, dtype=dtype)
        return model(**inputs, use_cache=False).logits[0, :-1].float().log_softmax(-1)

    (answer,) = anywhere.answers([{"messages": [question(*PARTS)]} | SCORE_PROMPT], tmp_path)
    assert_within_bounds(name, answer, inputs["input_ids"][0].tolist(), reference)
