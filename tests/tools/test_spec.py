"""Speculative decoding. Every answer is compared with that of a cold run without it."""

import json
import shutil
import subprocess

import numpy
import pytest

from tests.support.command import ROOT, SMALL_HYBRID, parse_answers, results
from tests.support.server import CHAT, TRAINED, Server, essence, user

SMALL_LLAMA = (ROOT / "examples/shapes/small-llama", "--random-weights")
WORDS = "the red fox walks over a green hill and the old dog sleeps under a tree " * 3


def chat(content: str, **fields) -> dict:
    return {"messages": [user(content)], "max_tokens": 150, "temperature": 0} | fields


def speculate(reprise, requests, model, *options) -> list[dict]:
    """With their timings, which count the drafts."""
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    output = reprise.output("run", *model, *options, "--requests", "-", stdin=lines)
    plain = reprise.answers(requests, *model, "--no-cache")
    assert results(parse_answers(output)) == results(plain)
    return [json.loads(line) for line in output.splitlines()]


def drafts(answer: dict) -> tuple[int, int]:
    return answer["timings"].get("accepted_tokens", 0), answer["timings"].get("drafted_tokens", 0)


@pytest.mark.parametrize("drafter", ["auto", "mtp", "lookup"])
@pytest.mark.parametrize("parallel", [1, 4])
def test_no_token_changes(anywhere, drafter, parallel):
    kinds = [
        {},
        {"temperature": 2.5, "seed": 1, "top_k": 0, "top_p": 1},
        {"temperature": 1, "seed": 2, "presence_penalty": 1.5, "top_logprobs": 3},
        *({"max_tokens": count} for count in range(30, 34)),
        *({"stop": [word]} for word in ("green", "ll an", "old d", "under")),
    ]
    requests = [chat(f"Repeat: {WORDS}", **kind) for kind in kinds]
    options = ("--spec", 6, "--drafter", drafter, "--parallel", parallel)
    answers = speculate(anywhere, requests, [TRAINED], *options)
    assert {answer["finish_reason"] for answer in answers[-4:]} == {"stop"}
    accepted, drafted = map(sum, zip(*map(drafts, answers), strict=True))
    assert 50 < accepted < drafted


def test_a_model_without_a_drafter_looks_up(anywhere):
    requests = [{"prompt": [1, 2, 3] * 20, "max_tokens": 200, "temperature": 0, "ignore_eos": True}]
    (answer,) = speculate(anywhere, requests, SMALL_LLAMA, "--spec", 8)
    assert drafts(answer)[0] > 0
    assert "MTP layer" in anywhere.refusal("run", *SMALL_LLAMA, "--spec", 4, "--drafter", "mtp")


@pytest.mark.parametrize("kv", ["bf16", "k16v8", "k8v4"])
def test_drafts_are_accepted_as_often_after_a_mount(anywhere, tmp_path, kv):
    # Hot enough for rejections, so that the counts depend on the drafter's own keys.
    request = chat(f"Repeat: {WORDS}", temperature=2, seed=3, top_k=0, top_p=1, ignore_eos=True)
    model = (TRAINED, "--kv", kv)
    options = ("--spec", 4, "--drafter", "mtp", "--cache-restore", "always")
    folder = ("--cache-dir", tmp_path)
    answers = speculate(anywhere, [request] * 2, model, *options, *folder)
    answers += speculate(anywhere, [request], model, *options, *folder)
    in_ram = ("--cache-device-mib", 0, "--cache-ram-mib", 64)
    answers += speculate(anywhere, [request] * 2, model, *options, *in_ram)[1:]
    assert [answer["cache"]["tier"] for answer in answers] == ["none", "device", "disk", "ram"]
    ((accepted, drafted),) = set(map(drafts, answers))
    assert 20 < accepted < drafted


def test_with_streamed_pages(anywhere):
    if not anywhere.uses_gpu:
        pytest.skip("--kv-resident is for a GPU")
    requests = [chat(f"Repeat: {WORDS}")] * 2
    answers = speculate(anywhere, requests, [TRAINED], "--spec", 4, "--kv-resident", 64)
    assert all(drafts(answer)[0] > 20 for answer in answers)


def test_the_drafter_agrees_with_the_network_that_trained_it(anywhere, build):
    import torch

    from tests.trained.network import Network

    if "portable" in anywhere.options:
        pytest.skip("the driver takes the usual kernels")
    tokens = json.loads(anywhere.output("tokenize", TRAINED, stdin=f"Repeat: {WORDS}" * 2))
    assert len(tokens) > 70
    words = [build / "tests/bin/drafter_driver", TRAINED, anywhere.options[1], *map(str, tokens)]
    ours = numpy.frombuffer(subprocess.check_output(words), numpy.float32).copy()
    ours = torch.from_numpy(ours).reshape(len(tokens) - 1, 3, -1)

    network = Network.load(TRAINED)
    table = network.model.embed_tokens.weight
    trunk = network.model(torch.tensor([tokens]), use_cache=False).last_hidden_state[0]
    errors = []
    for end in range(1, len(tokens)):
        # Each later draft reads the one before, and the drafter's own hidden row.
        seen, hidden = tokens[1 : end + 1], trunk[:end]
        for logits in ours[end - 1]:
            rotation = network.rotation(torch.arange(len(seen)))
            last = network.mtp(table[seen][None], hidden[None], rotation)[0, -1:]
            theirs = (last @ table.T)[0]
            errors.append(((logits - theirs).norm() / theirs.norm()).item())
            seen, hidden = [*seen, logits.argmax().item()], torch.cat([hidden, last])
    print(f"relative error: mean {numpy.mean(errors):.4f}, largest {max(errors):.4f}")
    assert numpy.mean(errors) < 0.02 and max(errors) < 0.1


def test_a_program_keeps_its_drafter(reprise, tmp_path):
    for name, options in (("with", ("--spec", 4)), ("without", ())):
        reprise.output("compile", TRAINED, *options, "-o", tmp_path / f"{name}.rpx")
    mtp = ("--spec", 4, "--drafter", "mtp")
    (answer,) = speculate(reprise, [chat(f"Repeat: {WORDS}")], [tmp_path / "with.rpx"], *mtp)
    assert drafts(answer)[0] > 20
    assert "compiled" in reprise.refusal("run", tmp_path / "without.rpx", *mtp)
    assert "drafter" in reprise.output("inspect", tmp_path / "with.rpx")


def test_a_checkpoint_that_dropped_its_layer_looks_up(reprise, tmp_path):
    from safetensors.torch import load_file, save_file

    model = shutil.copytree(TRAINED, tmp_path / "model")
    tensors = load_file(TRAINED / "model.safetensors")
    save_file({k: v for k, v in tensors.items() if "mtp" not in k}, model / "model.safetensors")
    (answer,) = speculate(reprise, [chat(f"Repeat: {WORDS}")], [model], "--spec", 4)
    assert drafts(answer)[0] > 20


def test_a_shape_that_can_have_no_drafter_looks_up(reprise, tmp_path):
    config = json.loads((SMALL_HYBRID[0] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"full_attention_interval": 1}))
    speculate(
        reprise, [{"prompt": [1], "max_tokens": 9}], (tmp_path, "--random-weights"), "--spec", 4
    )
    assert "--spec" in reprise.refusal("run", *SMALL_HYBRID, "--drafter", "mtp", status=2)


def test_a_draft_that_is_not_finite_fails_nothing(anywhere, tmp_path):
    from safetensors.torch import load_file, save_file

    model = shutil.copytree(TRAINED, tmp_path / "model")
    tensors = load_file(TRAINED / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    # A drafter that fails proposes token 0.
    tensors["mtp.norm.weight"][:] = tensors["model.embed_tokens.weight"][0] = float("nan")
    save_file(tensors, model / "model.safetensors")
    (answer,) = speculate(anywhere, [chat(f"Repeat: {WORDS}")], [model], "--spec", 4)
    assert drafts(answer)[1] > 0


@pytest.mark.parametrize("model", [SMALL_HYBRID, SMALL_LLAMA], ids=["mtp", "lookup"])
def test_verify_checks_drafts(anywhere, model):
    assert "ok    --spec 8" in anywhere.output("verify", *model, "--spec", 8)


def test_a_step_with_drafts_is_dumped_as_valid_ir(reprise, build, tmp_path):
    request = {
        "prompt": [1] * 50,
        "max_tokens": 40,
        "temperature": 9,
        "seed": 1,
        "ignore_eos": True,
    }
    speculate(reprise, [request], SMALL_HYBRID, "--spec", 8, "--dump-plans", tmp_path)
    (plan,) = tmp_path.iterdir()
    printed = subprocess.check_output([build / "bin/reprise-opt", plan], text=True)
    for part in ("reprise.draft", "by mtp", "reprise.verify", "reprise.accept", "checkpoints [64]"):
        assert part in printed


def test_the_server_reports_its_drafts(reprise):
    body = {"messages": [user(f"Repeat: {WORDS}")], "temperature": 0}
    with Server(reprise, TRAINED, "--spec", 4) as server, Server(reprise, TRAINED) as plain:
        answer = server.answer(CHAT, body)
        assert essence(answer) == essence(plain.answer(CHAT, body))
        accepted, drafted = drafts(answer["choices"][0])
        assert accepted > 20
        assert server.metric("accepted_tokens_total") == accepted
        assert server.metric("drafted_tokens_total") == drafted


@pytest.mark.parametrize("model", [SMALL_HYBRID, (TRAINED,)], ids=["random", "trained"])
def test_the_benchmark_runs(reprise, model):
    options = ("--spec", 4, "--tokens", 70, "--repeats", 1, "--json")
    step, answer = map(json.loads, reprise.output("bench", "spec", *model, *options).splitlines())
    assert step["drafts"] == 3 and answer["drafted_tokens"] > 0
