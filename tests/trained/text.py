"""Conversations as text, and the tokenizer."""

import json
import re
from pathlib import Path

import transformers as hf
from tokenizers import trainers
from tokenizers.pre_tokenizers import ByteLevel
from transformers.utils.chat_template_utils import render_jinja_template

from tests.trained.conversations import Conversation, draw_conversation
from tests.trained.words import Words

MODEL = Path(__file__).parent / "model"
TEMPLATE = (MODEL / "chat_template.jinja").read_text()
VOCABULARY = 1024
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TAGS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]


def render(conversation: Conversation) -> str:
    """Late system messages, which the template refuses, pass through it dressed as results."""
    messages = [
        {"role": "user", "content": f"<tool_response>\0{message['content']}\0</tool_response>"}
        if index and message["role"] == "system"
        else message
        for index, message in enumerate(conversation.messages)
    ]
    (text,), _ = render_jinja_template([messages], conversation.tools, chat_template=TEMPLATE)
    return text.replace("user\n<tool_response>\0", "system\n").replace("\0</tool_response>", "")


def prompt_and_answer(conversation: Conversation) -> tuple[str, str]:
    """Splits the last turn where the model takes over. The answer has no end token."""
    text = render(conversation).removesuffix("<|im_end|>\n")
    last = conversation.messages[-1]
    if last["given"]:
        opening = "</think>\n\n" + last["given"]
    else:
        opening = "<think>\n" if last["reasoning_content"] else "</think>\n\n"
    cut = text.rindex(opening) + len(opening)
    return text[:cut], text[cut:]


def train_tokenizer() -> hf.Qwen3_5Tokenizer:
    """Nothing merges with "=", so that the opening of a forced call ends between two tokens.

    Nor do bytes beyond ASCII merge, so that such a character always takes several tokens.
    """
    breaks = re.compile("|".join([*map(re.escape, SPECIAL + TAGS), "=", r"[^\x00-\x7f]+"]))
    draws = [Words(f"tokenizer {index}") for index in range(30)]
    texts = [render(draw_conversation(draw)) for draw in draws for _ in range(100)]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - len(SPECIAL + TAGS),
        initial_alphabet=ByteLevel.alphabet(),
        show_progress=False,
    )
    pipeline = hf.Qwen3_5Tokenizer().backend_tokenizer
    pipeline.train_from_iterator((piece for text in texts for piece in breaks.split(text)), trainer)
    bpe = json.loads(pipeline.to_str())["model"]
    tokenizer = hf.Qwen3_5Tokenizer(
        vocab=bpe["vocab"], merges=[tuple(pair) for pair in bpe["merges"]], unk_token=None
    )
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    tokenizer.add_tokens([hf.AddedToken(tag, normalized=False, special=False) for tag in TAGS])
    tokenizer.eos_token = "<|im_end|>"
    tokenizer.chat_template = TEMPLATE
    assert len(tokenizer) == VOCABULARY, len(tokenizer)
    return tokenizer
