"""The model as transformers computes it, and the MTP drafter, which transformers lacks."""

from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5DecoderLayer, Qwen3_5RMSNorm


def make_config(tokenizer: hf.PreTrainedTokenizerBase) -> hf.Qwen3_5TextConfig:
    return hf.Qwen3_5TextConfig(
        architectures=["Qwen3_5ForCausalLM"],
        vocab_size=len(tokenizer),
        hidden_size=256,
        intermediate_size=384,
        num_hidden_layers=6,
        layer_types=["linear_attention", "full_attention"] * 3,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=64,
        linear_num_key_heads=1,
        linear_num_value_heads=2,
        max_position_embeddings=32768,
        rope_parameters={
            "rope_type": "default",
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.5,
            "mrope_interleaved": True,
            "mrope_section": [6, 5, 5],
        },
        partial_rotary_factor=0.5,
        mtp_num_hidden_layers=1,
        mtp_use_dedicated_embeddings=False,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.convert_tokens_to_ids("<|endoftext|>"),
    )


class Drafter(nn.Module):
    def __init__(self, config: hf.Qwen3_5TextConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.pre_fc_norm_embedding = Qwen3_5RMSNorm(width, config.rms_norm_eps)
        self.pre_fc_norm_hidden = Qwen3_5RMSNorm(width, config.rms_norm_eps)
        self.fc = nn.Linear(2 * width, width, bias=False)
        attention = config.layer_types.index("full_attention")
        self.layers = nn.ModuleList([Qwen3_5DecoderLayer(config, attention)])
        self.norm = Qwen3_5RMSNorm(width, config.rms_norm_eps)

    def join(self, next_embeddings: Tensor, hidden: Tensor) -> Tensor:
        halves = [self.pre_fc_norm_embedding(next_embeddings), self.pre_fc_norm_hidden(hidden)]
        return self.fc(torch.cat(halves, -1))

    def forward(self, next_embeddings: Tensor, hidden: Tensor, rotation: tuple) -> Tensor:
        """hidden follows a final norm, the trunk's or the drafter's own, as does the result."""
        count = hidden.shape[1]
        causal = hidden.new_full((1, 1, count, count), -torch.inf).triu(1)
        return self.norm(self.layers[0](self.join(next_embeddings, hidden), rotation, causal))


class Network(nn.Module):
    """Its parameters have the published names."""

    def __init__(self, config: hf.Qwen3_5TextConfig) -> None:
        super().__init__()
        self.model = hf.Qwen3_5TextModel(config)
        self.mtp = Drafter(self.model.config)

    def rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """RoPE's cosines and sines, [1, count, rotated dimensions]."""
        return self.model.rotary_emb(self.model.norm.weight, positions.expand(3, 1, -1))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For tokens [n]: the trunk's logits [n, vocabulary] and the drafter's [n - 1, vocabulary].

        Row i of the first predicts token i + 1. Row i of the second has seen token i + 1, and
        predicts token i + 2.
        """
        table = self.model.embed_tokens.weight
        hidden = self.model(tokens[None], use_cache=False).last_hidden_state
        rotation = self.rotation(torch.arange(len(tokens) - 1, device=tokens.device))
        drafted = self.mtp(table[tokens[None, 1:]], hidden[:, :-1], rotation)
        return hidden[0] @ table.T, drafted[0] @ table.T

    def save(self, folder: Path) -> None:
        weights = {name: weight.cpu().bfloat16() for name, weight in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
        self.model.config.dtype = torch.bfloat16
        self.model.config.save_pretrained(folder)

    @classmethod
    def load(cls, folder: Path) -> "Network":
        """In fp32."""
        network = cls(hf.Qwen3_5TextConfig.from_pretrained(folder)).float()
        network.load_state_dict(load_file(folder / "model.safetensors"))
        return network.eval().requires_grad_(False)
