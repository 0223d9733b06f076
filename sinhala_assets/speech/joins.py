"""Joins the samples of a text's parts, with pauses between its sentences."""

from collections.abc import Iterable, Iterator

import numpy as np

from sinhala_assets.audio.io import SAMPLE_RATE
from sinhala_assets.weights.source import Floats

_FADE = int(0.02 * SAMPLE_RATE)


def join(waves: Iterable[Floats], pauses: list[float], cross_fade: float) -> Iterator[Floats]:
    """Yields a piece for each part, ending with the pause before the next. With none, they are cross-faded.

    `pauses` has the pause before each part. A piece that ends a sentence needs nothing of the next.
    """
    tail = np.zeros(0, np.float32)
    for wave, before, after in zip(waves, pauses, [*pauses[1:], None], strict=True):
        fade = min(len(wave) // 2, _FADE)
        overlap = fade if before else min(len(tail), len(wave) // 2)
        rising = np.linspace(0, 1, overlap, dtype=np.float32)
        tail = np.zeros(overlap, np.float32) if before else tail
        kept = len(tail) - overlap
        faded = tail[kept:] * rising[::-1] + wave[:overlap] * rising
        piece = np.concatenate([tail[:kept], faded, wave[overlap:]])
        if after:
            piece[len(piece) - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)
            piece = np.pad(piece, (0, int(after * SAMPLE_RATE)))
        held = len(piece) - (min(int(cross_fade * SAMPLE_RATE), len(wave) - overlap) if after == 0 else 0)
        yield piece[:held]
        tail = piece[held:]
