"""Solves the flow from noise to a spectrogram. In float32 it equals f5-tts's `CFM.sample`.

It keeps no state between calls. Only the blocks' matrix products use another dtype: the time embedding,
the residual stream and the solver stay in float32. Importing this imports f5-tts.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from threading import Event
from typing import Any, NamedTuple

import torch
from f5_tts.model.utils import get_epss_timesteps
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from sinhala_assets.files import log
from sinhala_assets.model.precision import linear, tensor_floats

# The time embedding is computed for so many steps at once, since its layers hold 40% of the weights.
_STEPS_AT_ONCE = 32
# Recording a CUDA graph costs about two steps.
_FEWEST_STEPS_FOR_A_GRAPH = 7
# From the state as [item, frame, mel] and one time's modulations, to the guided velocity.
Field = Callable[[Any, Any], Any]


class Item(NamedTuple):
    """`prompt` is the reference's spectrogram, and `noise` has the frames of both it and the new speech."""

    prompt: Any
    tokens: Any
    noise: Any


class _Block:
    def __init__(self, block: Any, precision: str) -> None:
        self._attention = block.attn
        feed = block.ff.ff
        layers = block.attn.to_q, block.attn.to_k, block.attn.to_v, block.attn.to_out[0], feed[0][0], feed[2]
        products = [linear(layer.weight, layer.bias, precision) for layer in layers]
        *self._projections, self._out, self._widen, self._narrow = products

    def __call__(self, states: Any, modulation: Any, turns: Any, mask: Any) -> Any:
        shift, scale, gate, feed_shift, feed_scale, feed_gate = modulation
        attention = self._attention
        width = states.shape[-1:]
        normed = functional.layer_norm(states, width, scale, shift, 1e-6)
        projected = (layer(normed) for layer in self._projections)
        query, key, value = (own.unflatten(-1, (attention.heads, -1)) for own in projected)
        if attention.q_norm is not None:
            query = attention.q_norm(query.float()).to(value.dtype)
            key = attention.k_norm(key.float()).to(value.dtype)
        for heads in (own[:, :, : attention.processor.pe_attn_head] for own in (query, key)):
            # The rotary embedding, as a product of complex numbers.
            pairs = torch.view_as_complex(heads.float().unflatten(-1, (heads.shape[-1] // 2, 2)))
            heads.copy_(torch.view_as_real(pairs * turns).flatten(-2))
        query, key, value = (own.transpose(1, 2) for own in (query, key, value))
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        states = torch.addcmul(states, self._out(attended.transpose(1, 2).flatten(2)), gate)
        wide = self._widen(functional.layer_norm(states, width, feed_scale, feed_shift, 1e-6))
        return states.addcmul_(self._narrow(functional.gelu(wide, approximate="tanh")), feed_gate)


class Flow:
    """`dit` is f5-tts's DiT in float32, which is not changed."""

    def __init__(self, dit: Any, precision: str) -> None:
        self.precision = precision
        self._dit = dit
        self.device = dit.proj_out.weight.device
        self._blocks = [_Block(block, precision) for block in dit.transformer_blocks]
        self._uses_graphs = self.device.type == "cuda"

    def solve(self, items: list[Item], steps: int, cfg: float, cancel: Event | None = None) -> list[Any]:
        """Returns each item's spectrogram, by Euler's method over f5-tts's times."""
        times = get_epss_timesteps(steps, "cpu", torch.float32)
        times = times - (torch.cos(torch.pi / 2 * times) - 1 + times)
        field = self.field(items, cfg)
        sizes = times.diff().tolist()
        state = pad_sequence([item.noise for item in items], batch_first=True).to(self.device)
        for step, size in enumerate(sizes):
            if cancel and cancel.is_set():
                raise CancelledError
            if step % _STEPS_AT_ONCE == 0:
                modulations = self.modulations(times[step : step + _STEPS_AT_ONCE])
            if not step and self._uses_graphs and steps >= _FEWEST_STEPS_FOR_A_GRAPH:
                field = self._as_graph(field, state, modulations[0])
            state = state + size * field(state, modulations[step % _STEPS_AT_ONCE])
        return [
            torch.cat([item.prompt.to(self.device), own[len(item.prompt) : len(item.noise)]])
            for item, own in zip(items, state, strict=True)
        ]

    def modulations(self, times: Any) -> Any:
        """Returns [time, vector, width]: each block's shifts, scales and gates, and the last norm's."""
        dit = self._dit
        with tensor_floats(False):
            embedded = functional.silu(dit.time_embed(times.to(self.device)))
            norms = *(block.attn_norm for block in dit.transformer_blocks), dit.norm_out
            joined = torch.cat([norm.linear(embedded) for norm in norms], dim=1)
            vectors = joined.view(len(times), -1, dit.dim)
        vectors[:, 1:-2:3] += 1
        vectors[:, -2] += 1
        return vectors

    def field(self, items: list[Item], cfg: float) -> Field:
        """Prepares all that does not change from step to step."""
        dit = self._dit
        device = self.device
        lengths = [len(item.noise) for item in items]
        # For guidance, each item is there again without its prompt and its text.
        drops = (False, True) if cfg >= 1e-5 else (False,)
        conditions = [
            torch.cat([
                functional.pad(item.prompt.to(device) * (not drop), (0, 0, 0, length - len(item.prompt))),
                dit.text_embed(item.tokens[None].to(device), length, drop)[0],
            ], dim=1)
            for drop in drops
            for item, length in zip(items, lengths, strict=True)
        ]  # fmt: skip
        projection = dit.input_embed.proj
        mels = dit.proj_out.out_features
        padded = pad_sequence(conditions, batch_first=True)
        fixed = functional.linear(padded, projection.weight[:, mels:], projection.bias)
        angles = dit.rotary_embed.forward_from_seq_len(max(lengths))[0][..., ::2].reshape(max(lengths), 1, -1)
        turns = torch.polar(torch.ones_like(angles), angles)
        valid = None
        if len(set(lengths)) > 1:
            valid = (torch.arange(max(lengths)) < torch.tensor(lengths * len(drops))[:, None]).to(device)

        def velocity(state: Any, modulation: Any) -> Any:
            with tensor_floats(self.precision != "fp32"):
                moving = functional.linear(state, projection.weight[:, :mels])
                states = moving.repeat(len(drops), 1, 1) + fixed
                first = states = (states + dit.input_embed.conv_pos_embed(states, mask=valid)).contiguous()
                for block, own in zip(self._blocks, modulation.split(6), strict=False):
                    states = block(states, own, turns, None if valid is None else valid[:, None, None])
                if dit.long_skip_connection is not None:
                    states = dit.long_skip_connection(torch.cat([states, first], dim=-1))
                normed = functional.layer_norm(states, (dit.dim,), modulation[-2], modulation[-1], 1e-6)
                both = dit.proj_out(normed)
            guided = both[: len(items)]
            unguided = both[-len(items) :]
            return guided + cfg * (guided - unguided)

        return velocity

    def _as_graph(self, field: Field, state: Any, modulation: Any) -> Field:
        """One step as a CUDA graph, which saves starting hundreds of small kernels. It is checked first."""
        inputs = (state.clone(), modulation.clone())
        wanted = field(state, modulation)
        try:
            with torch.cuda.device(self.device):
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                    output = field(*inputs)
                graph.replay()
            if not (output - wanted).norm() <= 1e-2 * wanted.norm():
                raise RuntimeError("its result differs")
        except RuntimeError as error:
            log.warning("Speaking more slowly, without CUDA graphs: %s", error)
            self._uses_graphs = False
            return field

        # The graph reads tensors that only `field` keeps alive.
        def replay(*given: Any, _keep: Field = field) -> Any:
            for own, new in zip(inputs, given, strict=True):
                own.copy_(new)
            graph.replay()
            return output

        return replay
