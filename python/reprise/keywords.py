"""The library ignores a request's unknown fields, as servers do. A mistyped keyword is refused."""

from collections.abc import Iterable
from difflib import get_close_matches

from reprise.errors import InvalidRequest

KEYWORDS = """
    adapter images progress return_errors schema
    prompt messages plan holes model cache_salt boundaries
    max_tokens max_completion_tokens min_tokens stop stop_token_ids ignore_eos n seed
    temperature top_k top_p min_p repetition_penalty presence_penalty frequency_penalty logit_bias
    top_logprobs prompt_logprobs
    tools tool_choice parallel_tool_calls
    chat_template_kwargs add_generation_prompt continue_final_message
    enable_thinking thinking reasoning reasoning_effort thinking_budget
    response_format structured_outputs json_schema grammar
    guided_json guided_regex guided_choice guided_grammar
    candidates questions labels hidden head
""".split()  # noqa: SIM905


def check_keywords(names: Iterable[str]) -> None:
    for name in names:
        if name not in KEYWORDS:
            meant = "".join(f"; did you mean {it}?" for it in get_close_matches(name, KEYWORDS, 1))
            raise InvalidRequest(f"{name} is no field of a request{meant}")
