"""Network's arithmetic over a packed batch, in fixed shapes that fit a CUDA graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tests.trained.network import Network

CHUNK = 64
LINEAR_HEAD = 128
FORGET = -20  # A log-decay that empties the state, as at the start of a conversation.


def invert(lower: Tensor) -> Tensor:
    """(I + lower)^-1 for a strictly lower triangle, by doubling the blocks on the diagonal."""
    index = torch.arange(CHUNK, device=lower.device)
    apart = index[:, None] ^ index
    fixed = lower.detach()
    inverse = (apart == 0).float() - fixed * (apart == 1)
    for level in range(1, CHUNK.bit_length() - 1):
        inverse = inverse - inverse @ (fixed * (apart >> level == 1)) @ inverse
    # Adds zero, with the gradient of an inverse.
    return inverse - inverse @ (lower - fixed) @ inverse


@torch.compile(dynamic=False)
def delta_chunks(layer: nn.Module, x: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
    """The gated delta rule as two affine maps of the state S at the start of each chunk.

    The chunk's output is read @ S + local, and the next state is keep @ S + write.
    All four are [chunks, value heads, ...].
    """
    mixer = layer.linear_attn
    x = layer.input_layernorm(x)
    padded = functional.pad(mixer.in_proj_qkv(x), (0, 0, 3, 0))
    taps = mixer.conv1d.weight[:, 0]
    mixed = sum(
        padded[tap : tap + len(x)] * taps[:, tap] * (positions >= 3 - tap)[:, None]
        for tap in range(4)
    )
    q, k, v = (
        part.unflatten(0, (-1, CHUNK)).unflatten(2, (-1, LINEAR_HEAD)).transpose(1, 2)
        for part in functional.silu(mixed).split([mixer.key_dim] * 2 + [mixer.value_dim], -1)
    )
    # One key head, which broadcasts over the value heads.
    q, k = (part * (part.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for part in (q, k))
    q = q * LINEAR_HEAD**-0.5
    beta = mixer.in_proj_b(x).float().sigmoid()
    g = -mixer.A_log.exp() * functional.softplus(mixer.in_proj_a(x).float() + mixer.dt_bias)
    g = g.clamp(min=FORGET).masked_fill(positions[:, None] == 0, FORGET)
    beta, g = (part.unflatten(0, (-1, CHUNK)).transpose(1, 2) for part in (beta, g))
    beta, g = beta[..., None], g.cumsum(-1)[..., None]

    decay = (g - g.mT).tril().exp().tril()
    with torch.autocast(x.device.type, enabled=False):
        inverse = invert((k @ k.mT * beta * decay).tril(-1))
    values, keys = inverse @ (v * beta), inverse @ (k * beta * g.exp())
    scores = q @ k.mT * decay
    carried = (k * (g[:, :, -1:] - g).exp()).mT
    keep = g[:, :, -1:].exp() * torch.eye(LINEAR_HEAD, device=x.device) - carried @ keys
    read = q * g.exp() - scores @ keys
    write = carried @ values
    return read, scores @ values, keep.to(write.dtype), write, mixer.in_proj_z(x)


def scan(keep: Tensor, write: Tensor, rows: int) -> Tensor:
    """The state at the start of each chunk, for all rows at once."""
    heads = keep.shape[1]
    keep, write = (
        part.unflatten(0, (rows, -1)).transpose(0, 1).flatten(1, 2).unbind()
        for part in (keep, write)
    )
    states = [torch.zeros_like(write[0])]
    for kept, written in zip(keep[:-1], write[:-1], strict=True):
        states.append(torch.baddbmm(written, kept, states[-1]))
    return torch.stack(states).unflatten(1, (rows, heads)).transpose(0, 1).flatten(0, 1)


@torch.compile(dynamic=False)
def finish_delta(layer: nn.Module, x: Tensor, read: Tensor, states: Tensor, local, z) -> Tensor:
    heads = (read @ states + local).transpose(1, 2).flatten(0, 1)
    x = x + layer.linear_attn.out_proj(layer.linear_attn.norm(heads, z.view_as(heads)).flatten(1))
    return x + layer.mlp(layer.post_attention_layernorm(x))


@torch.compile(dynamic=False)
def attention_inputs(layer: nn.Module, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    """Queries, keys, values and gates, each [tokens, query heads, head size]."""
    mixer = layer.self_attn
    x = layer.input_layernorm(x)
    q, gate = mixer.q_proj(x).unflatten(1, (-1, 2 * mixer.head_dim)).chunk(2, -1)
    k, v = (
        project(x).unflatten(1, (-1, mixer.head_dim)) for project in (mixer.k_proj, mixer.v_proj)
    )

    def rotate(heads: Tensor) -> Tensor:
        half = cos.shape[-1]
        a, b, rest = heads.split([half, half, mixer.head_dim - 2 * half], -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], -1).to(v.dtype)

    q, k = rotate(mixer.q_norm(q)), rotate(mixer.k_norm(k))
    k, v = (part.repeat_interleave(mixer.num_key_value_groups, 1) for part in (k, v))
    return q, k, v, gate.sigmoid()


def attend(q: Tensor, k: Tensor, v: Tensor, bounds: Tensor, longest: int) -> Tensor:
    """Causal attention within each sequence."""
    if q.is_cuda:
        flash = torch.ops.aten._flash_attention_forward
        return flash(q, k, v, bounds, bounds, longest, longest, 0.0, True, False)[0]
    pieces = (part.transpose(0, 1).split(bounds.diff().tolist(), 1) for part in (q, k, v))
    outputs = [
        functional.scaled_dot_product_attention(*piece, is_causal=True)
        for piece in zip(*pieces, strict=True)
    ]
    return torch.cat(outputs, 1).transpose(0, 1)


@torch.compile(dynamic=False)
def finish_attention(layer: nn.Module, x: Tensor, heads: Tensor, gate: Tensor) -> Tensor:
    x = x + layer.self_attn.o_proj((heads * gate).flatten(1))
    return x + layer.mlp(layer.post_attention_layernorm(x))


def hidden_states(
    network: Network, tokens: Tensor, positions: Tensor, bounds: Tensor, rows: int
) -> tuple[Tensor, Tensor]:
    """The trunk's and the drafter's, before their final norms."""
    cos, sin = (part[0, :, None].chunk(2, -1)[0] for part in network.rotation(positions))

    def apply(layer: nn.Module, x: Tensor) -> Tensor:
        if layer.block_type == "linear_attention":
            read, local, keep, write, z = delta_chunks(layer, x, positions)
            return finish_delta(layer, x, read, scan(keep, write, rows), local, z)
        q, k, v, gate = attention_inputs(layer, x, cos, sin)
        return finish_attention(layer, x, attend(q, k, v, bounds, len(x) // rows), gate)

    x = embeddings = look_up(network.model.embed_tokens.weight, tokens)
    for layer in network.model.layers:
        x = apply(layer, x)
    return x, apply(network.mtp.layers[0], drafter_input(network, embeddings, x))


@torch.compile(dynamic=False)
def look_up(table: Tensor, tokens: Tensor) -> Tensor:
    return functional.embedding(tokens, table)


@torch.compile(dynamic=False)
def drafter_input(network: Network, embeddings: Tensor, x: Tensor) -> Tensor:
    return network.mtp.join(embeddings.roll(-1, 0), network.model.norm(x)).float()


@torch.compile(dynamic=False)
def judge(norm: nn.Module, table: Tensor, x: Tensor, targets: Tensor, learned: Tensor) -> tuple:
    """The mean loss over the learned targets, and which of them are not the likeliest token."""
    logits = (norm(x) @ table.T).float()
    losses = functional.cross_entropy(logits, targets.long(), reduction="none")
    return (losses * learned).sum() / learned.sum(), (logits.argmax(-1) != targets) & (learned > 0)
