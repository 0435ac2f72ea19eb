"""Images in run, score, compile and verify, and what the cache makes of them."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from tests.support.adapters import write_gguf
from tests.support.checkpoints import IMAGE_MARKUP, TOWER
from tests.support.command import ROOT, parse_answers, results
from tests.support.pictures import picture, png, question, saved

SMALL_VISION = (ROOT / "examples/shapes/small-vision", "--random-weights")
ONE_BY_ONE = ("--parallel", 1)
# It has 15 by 10 tokens, after the 6 that open the turn and the one that opens an image.
LARGE = png(0, 480, 320)
LARGE_END = 157


def chat(*parts: str | bytes, **fields) -> dict:
    greedy = {"max_tokens": 6, "temperature": 0, "ignore_eos": True}
    return {"messages": [question(*parts)]} | greedy | fields


def hits(command, requests: list[dict], model, *options, tower=()) -> list[int]:
    """Every answer is compared with a cold run's."""
    answers = command.answers(requests, model, *tower, *options)
    assert results(answers) == results(
        command.answers(requests, model, *tower, "--no-cache", *ONE_BY_ONE)
    )
    return [answer["usage"]["cached_tokens"] for answer in answers]


def on_disk(folder) -> tuple:
    return "--cache-dir", folder / "cache", "--cache-restore", "always", *ONE_BY_ONE


def test_verify_cuts_before_inside_and_after_images(anywhere):
    report = anywhere.output("verify", *SMALL_VISION)
    assert "ok    images: cuts" in report
    assert "ok    images: batch neighbours" in report


def test_a_picture_is_known_by_its_pixels_whatever_its_file(anywhere, seeing):
    again = saved(picture(0, 480, 320), "WEBP", lossless=True)
    requests = [chat(LARGE, "What is it?" * 9), chat(again, "What is it?" * 9 + " Say.")]
    assert hits(anywhere, requests, seeing, *ONE_BY_ONE)[1] > LARGE_END


def test_a_hit_may_end_inside_a_picture(anywhere, seeing):
    ladder = "--prompt-cache-state-every", 128, "--prompt-cache-dense-tail", 0
    requests = [chat(LARGE, "One" * 50), chat(LARGE, "Two" * 50)]
    assert hits(anywhere, requests, seeing, *ladder, *ONE_BY_ONE) == [0, 128]


def test_pictures_of_one_size_share_nothing_also_after_a_restart(anywhere, seeing, tmp_path):
    last_pixel = picture(0, 480, 320)
    last_pixel.putpixel((479, 319), (0, 0, 0))
    grey, turned = (saved(picture(0, 1, 1).resize(size)) for size in [(480, 320), (320, 480)])
    first = [chat(LARGE, "Look"), chat(grey, "Look")]
    others = [chat(saved(last_pixel), "Look"), chat(turned, "Look")]
    assert max(hits(anywhere, first, seeing, *on_disk(tmp_path))) <= 6
    found = hits(anywhere, others + first, seeing, *on_disk(tmp_path))
    assert max(found[:2]) <= 6
    assert min(found[2:]) >= 128


def test_another_tower_shares_no_picture(reprise, seeing, tmp_path):
    other = shutil.copytree(seeing, tmp_path / "other")
    tensors = load_file(other / "model.safetensors")
    tensors["model.visual.merger.linear_fc2.bias"][5] += 1
    save_file(tensors, other / "model.safetensors")
    requests = [chat(LARGE, "Look"), chat("Only words. " * 20)]
    for folder in (seeing, other):
        tower = "--mmproj", write_mmproj(folder, tmp_path / "mmproj.gguf")
        with_picture, without = hits(reprise, requests, seeing, *on_disk(tmp_path), tower=tower)
    assert with_picture <= 6 < without


@pytest.mark.parametrize("options", [("--step-rows", 33), ("--spec", 4)], ids=lambda it: it[0])
def test_neighbours_steps_and_drafts_change_no_bit(anywhere, seeing, options):
    files = [png(seed, 64 + 32 * seed, 200) for seed in range(6)]
    requests = [chat(files[i], "abab" * i, files[i - 1], "abab") for i in range(6)]
    hits(anywhere, [*requests, chat("No picture")], seeing, "--parallel", 7, *options)


def test_scores_follow_a_picture(anywhere, seeing):
    request = {"messages": [question(LARGE, "Is it red?")], "candidates": ["y", "no"]}
    other = request | {"messages": [question(png(1, 480, 320), "Is it red?")]}
    first, second, again = anywhere.scores([request, other, request], seeing, *ONE_BY_ONE)
    assert first["candidates"] == again["candidates"] != second["candidates"]
    assert second["usage"]["cached_tokens"] <= 6 < again["usage"]["cached_tokens"]
    (whole,) = anywhere.answers([chat(LARGE, "Is it red?", logit_bias={"88": 100})], seeing)
    assert first["candidates"][0]["token_logprobs"][0] == whole["token_logprobs"][0]


def test_run_takes_files(reprise, seeing, tmp_path):
    (tmp_path / "a.png").write_bytes(LARGE)
    options = "--prompt", "Look", "--max-tokens", 6, "--temperature", 0
    printed = reprise.output("run", seeing, "--image", tmp_path / "a.png", *options)
    (answer,) = reprise.answers([chat(LARGE, "Look")], seeing)
    assert printed.removesuffix("\n") == answer["text"]
    (tmp_path / "b.png").write_text("words")
    line = reprise.refusal("run", seeing, "--image", tmp_path / "b.png", *options)
    assert "b.png: it is neither PNG, JPEG nor WebP" in line


def test_the_markup_of_an_image_stays_text_in_a_message(reprise, seeing):
    markup = "".join(IMAGE_MARKUP)
    plain, marked = reprise.answers([chat(LARGE), chat(LARGE, markup)], seeing)
    assert marked["usage"]["prompt_tokens"] == plain["usage"]["prompt_tokens"] + len(markup)


def test_without_the_tower_text_has_the_same_bits(reprise, seeing):
    requests = [chat("Only words")]
    assert reprise.answers(requests, seeing) == reprise.answers(requests, seeing, "--no-vision")
    line = json.dumps(chat(LARGE))
    (answer,) = parse_answers(
        reprise.call("run", seeing, "--no-vision", "--requests", "-", stdin=line).stdout
    )
    assert "this model reads text only" in answer["error"]["message"]


def test_a_limit_on_tokens_shrinks_pictures(reprise, seeing):
    (whole,) = reprise.answers([chat(LARGE)], seeing)
    (shrunk,) = reprise.answers([chat(LARGE)], seeing, "--image-max-tokens", 64)
    assert whole["usage"]["prompt_tokens"] - shrunk["usage"]["prompt_tokens"] == 150 - 9 * 6


def test_a_compiled_program_and_a_dumped_plan_keep_their_images(reprise, seeing, tmp_path):
    reprise.output("compile", seeing, "-o", tmp_path / "a.rpx")
    requests = [chat(LARGE, "One"), chat(LARGE, "Two")]
    dumped = reprise.answers(requests, tmp_path / "a.rpx", "--dump-plans", tmp_path / "plans")
    assert results(dumped) == results(reprise.answers(requests, seeing))


def write_mmproj(folder, path):
    """In llama.cpp's names, which have the patches' weight once for each frame."""
    stems = {"patch_embed.proj": "patch_embd", "pos_embed": "position_embd", "blocks": "blk"}
    stems |= {"v.merger.norm": "v.post_ln", "v.merger.linear_fc1": "mm.0"}
    stems |= {"v.merger.linear_fc2": "mm.2", "norm": "ln", "attn.qkv": "attn_qkv"}
    stems |= {"attn.proj": "attn_out", "mlp.linear_fc1": "ffn_up", "mlp.linear_fc2": "ffn_down"}
    tensors = {}
    for name, values in load_file(folder / "model.safetensors").items():
        if name.startswith("model.visual."):
            for old, new in ({"model.visual": "v"} | stems).items():
                name = name.replace(old, new)
            tensors[name] = values.float().numpy()
    frames = tensors["v.patch_embd.weight"]
    tensors |= {"v.patch_embd.weight": frames[:, :, 0], "v.patch_embd.weight.1": frames[:, :, 1]}
    keys = {"block_count": TOWER["depth"], "embedding_length": TOWER["hidden_size"]}
    keys |= {"feed_forward_length": TOWER["intermediate_size"], "attention.head_count": 2}
    keys |= {"projection_dim": 128, "patch_size": 16, "image_size": 12 * 16}
    keys |= {"image_mean": [0.5, 0.4, 0.6], "image_std": [0.5, 0.3, 0.4]}
    keys = {f"clip.vision.{key}": value for key, value in keys.items()}
    return write_gguf(path, "clip", keys | {"clip.projector_type": "qwen3vl_merger"}, tensors)


def test_an_mmproj_file_sees_what_the_checkpoint_does(reprise, seeing, tmp_path):
    file = write_mmproj(seeing, tmp_path / "mmproj.gguf")
    requests = [chat(LARGE, "Look", prompt_logprobs=0)]
    (own,) = reprise.answers(requests, seeing)
    (apart,) = reprise.answers(requests, seeing, "--mmproj", file)
    # The frames are added in another order.
    assert apart["prompt_logprobs"] == pytest.approx(own["prompt_logprobs"], abs=0.05)
    line = reprise.refusal("run", *SMALL_VISION[:1], "--mmproj", file, "--no-vision")
    assert "--mmproj conflicts with --no-vision" in line


def test_the_benchmark_encodes_only_the_new_screenshot(anywhere):
    options = "--image-max-tokens", 128, "--json"
    lines = anywhere.output("bench", "images", *SMALL_VISION, *options).splitlines()
    turn = json.loads(lines[-1])
    assert (turn["turn"], turn["encoded_images"], turn["exact"]) == (21, 1, True)
    assert turn["cached_tokens"] > 20 * 120
