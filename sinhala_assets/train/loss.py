"""f5-tts's flow-matching loss, with no wait for the device and with a choice of dtype.

In float32 it equals `CFM.forward`, and draws the same random numbers. Importing this imports f5-tts.
"""

import random
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from sinhala_assets.model.precision import HALVES, tensor_floats
from sinhala_assets.train.batches import Batch


class Method(NamedTuple):
    """How a loss is computed. Only `precision` changes its value, and only within the blocks."""

    precision: str = "fp32"
    checkpointing: bool = False
    compiled: bool = False


class FlowLoss(torch.nn.Module):  # type: ignore[misc]
    """`model` is f5-tts's CFM."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch, method: Method, generator: Any = None) -> Any:
        """Returns a batch's loss. With a `generator`, all noise is from it, and nothing is dropped."""
        model = self.model
        mel, lengths, tokens = batch
        source = {"generator": generator, "device": "cpu" if generator else mel.device}
        shares = torch.zeros(len(mel), device=source["device"])
        shares.uniform_(*model.frac_lengths_mask, generator=generator)
        places = torch.rand(len(mel), **source)
        noise = _noise_like(mel, source)
        times = torch.rand(len(mel), **source)
        shares, places, noise, times = (values.to(mel.device) for values in (shares, places, noise, times))
        frames = torch.arange(mel.shape[1], device=mel.device)
        hidden_lengths = (shares * lengths).long()
        starts = ((lengths - hidden_lengths) * places).long()[:, None]
        hidden = (frames >= starts) & (frames < starts + hidden_lengths[:, None])
        valid = frames < lengths[:, None]
        drops_audio = not generator and random.random() < model.audio_drop_prob
        drops_text = not generator and random.random() < model.cond_drop_prob
        prompt = mel * ~hidden[..., None] * (not (drops_audio or drops_text))
        noisy = (1 - times[:, None, None]) * noise + times[:, None, None] * mel
        text = _embed_text(model.transformer.text_embed, tokens, valid, drops_text)
        velocity = self._velocity(noisy, prompt, text, times, valid, method)
        errors = (velocity - (mel - noise)).square().mean(dim=2)
        return (errors * hidden).sum() / hidden.sum()

    def _velocity(self, noisy: Any, prompt: Any, text: Any, times: Any, valid: Any, method: Method) -> Any:
        dit = self.model.transformer
        time = dit.time_embed(times)
        turns = dit.rotary_embed.forward_from_seq_len(noisy.shape[1])
        first = states = dit.input_embed(noisy, prompt, text, audio_mask=valid)
        run = _compiled_block() if method.compiled else _run_block
        with torch.autocast(noisy.device.type, HALVES.get(method.precision), method.precision in HALVES):
            for block in dit.transformer_blocks:
                given = block, states, time, valid, turns
                states = checkpoint(run, *given, use_reentrant=False) if method.checkpointing else run(*given)
        if dit.long_skip_connection is not None:
            states = dit.long_skip_connection(torch.cat([states, first], dim=-1))
        return dit.proj_out(dit.norm_out(states, time))


def _noise_like(mel: Any, source: dict[str, Any]) -> Any:
    """Drawn band by band, as f5-tts's is."""
    return torch.empty(mel.mT.shape, device=source["device"]).mT.normal_(generator=source["generator"])


def _run_block(block: Any, states: Any, time: Any, valid: Any, turns: Any) -> Any:
    return block(states, time, mask=valid, rope=turns)


@cache
def _compiled_block() -> Any:
    """One compiled function serves all blocks and all shapes."""
    return torch.compile(_run_block, dynamic=True)


def _embed_text(embedding: Any, tokens: Any, valid: Any, is_dropped: bool) -> Any:
    """As f5-tts's TextEmbedding, which waits for the device to tell it the longest length."""
    frames = valid.shape[1]
    tokens = tokens + 1
    tokens = functional.pad(tokens, (0, frames - tokens.shape[1])) * valid
    text = embedding.text_embed(tokens * (not is_dropped)) * valid[..., None]
    if embedding.extra_modeling:
        kept = (tokens > 0)[..., None] if embedding.mask_padding else 1
        text = (text + embedding.freqs_cis[:frames] * valid[..., None]) * kept
        for block in embedding.text_blocks:
            text = block(text) * kept
    if embedding.average_upsampling:
        return embedding.average_upsample_text_by_mask(text, tokens > 0, valid.sum(dim=1))
    return text


def with_other_texts(batches: list[Batch], spare: Any) -> list[Batch]:
    """Gives each clip the tokens of another of like length, or `spare` if there is none."""
    texts = [own[own >= 0] for batch in batches for own in batch.tokens]

    def other_text(at: int) -> Any:
        nearest = sorted(range(len(texts)), key=lambda other: abs(other - at - 0.4))
        return next((texts[other] for other in nearest if not texts[other].equal(texts[at])), spare)

    others = map(other_text, range(len(texts)))
    return [
        batch._replace(tokens=pad_sequence([next(others) for _ in batch.tokens], True, -1))
        for batch in batches
    ]


def held_out_loss(model: Any, batches: Iterable[Batch], seed: int = 0) -> float:
    """Returns the mean loss in float32, with the same noise at every call and on every device."""
    was_training = model.training
    loss = FlowLoss(model).eval()
    generator = torch.Generator().manual_seed(seed)
    total = clips = 0.0
    with torch.no_grad(), tensor_floats(False):
        for batch in batches:
            total += len(batch.mel) * loss(batch.to(model.device), Method(), generator)
            clips += len(batch.mel)
    model.train(was_training)
    return float(total / clips)
