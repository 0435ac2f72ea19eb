"""transformers has no MTP layer. Here its modules are put together as vLLM does it."""

import copy
import subprocess

import torch
import transformers as hf
from safetensors.torch import load_file

from tests.support.checkpoints import save_seeded
from tests.support.mixtures import changed_copy
from tests.support.qwen4 import add_mtp_layer, tokens_with_ends


class Drafter:
    def __init__(self, folder, dtype: torch.dtype) -> None:
        options = {"dtype": dtype, "experts_implementation": "eager"}
        self.model = hf.AutoModelForCausalLM.from_pretrained(folder, **options)
        self.tensors = load_file(folder / "model.safetensors")
        # The checkpoint's MTP layer is a copy of these.
        self.layer = copy.deepcopy(self.model.model.layers[3])
        self.mixer = self.model.model.hyper_connection_mixer

    def streams_of(self, ids: torch.Tensor) -> torch.Tensor:
        seen = []
        with self.mixer.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            self.model(ids, use_cache=False)
        return seen[0]

    def project(self, name: str, x: torch.Tensor) -> torch.Tensor:
        gain = 1 + self.tensors[f"mtp.pre_fc_norm_{name}.weight"].float()
        normed = torch.nn.functional.rms_norm(x.float(), gain.shape, gain, 1e-6).to(x.dtype)
        matrix = self.tensors[f"mtp.fc_{name}.weight"].to(x.dtype)
        return normed.unflatten(-1, (-1, len(matrix))) @ matrix.T

    def step(self, ids: torch.Tensor, before: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probabilities and the streams of each token, given the streams before it."""
        embedding = self.project("embedding", self.model.model.embed_tokens(ids))
        x = (embedding + self.project("hidden", before)).flatten(-2)
        positions = torch.arange(ids.shape[1])
        rotations = self.model.model.rotary_emb(x, positions.expand(3, 1, -1))
        streams = self.layer(x, rotations, (positions <= positions[:, None])[None, None])
        return self.model.lm_head(self.mixer(streams))[0].float().log_softmax(1), streams

    @torch.no_grad()
    def drafts(self, tokens: list[int], firsts: torch.Tensor, every: int) -> list[torch.Tensor]:
        """For the first draft after each token, and for the second after every few."""
        ids = torch.tensor([tokens])
        before = self.streams_of(ids)[:, :-1]
        first, streams = self.step(ids[:, 1:], before)
        seconds = []
        for row in range(0, len(first), every):
            own_ids = torch.cat([ids[:, 1 : row + 2], firsts[None, row, None]], 1)
            own_streams = torch.cat([before[:, : row + 1], streams[:, row, None]], 1)
            seconds.append(self.step(own_ids, own_streams)[0][-1])
        return [first, torch.stack(seconds)]


def test_two_drafts_agree_past_the_budget(anywhere, build, tmp_path):
    save_seeded("qwen4_exp", tmp_path / "trunk")
    folder = changed_copy(tmp_path / "trunk", tmp_path / "mtp", add_mtp_layer)
    tokens = tokens_with_ends(140)
    driver = build / "tests/bin/drafter_driver", folder, anywhere.options[1], *tokens
    logits = bytearray(subprocess.check_output([*map(str, driver)]))
    ours = torch.frombuffer(logits, dtype=torch.float32).view(len(tokens) - 1, 3, -1).log_softmax(2)
    exact, rounded = (
        Drafter(folder, dtype).drafts(tokens, ours[:, 0].argmax(1), every=7)
        for dtype in (torch.float32, torch.bfloat16)
    )
    for own, truth, theirs in zip([ours[:, 0], ours[::7, 1]], exact, rounded, strict=True):
        error, their_error = ((each - truth).abs().median() for each in (own, theirs))
        print(f"\nmedian error {error:.5f} against {their_error:.5f}")
        assert error <= 2 * their_error
