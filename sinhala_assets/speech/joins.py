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
    # The end of the last piece, which waits for the part that it fades into.
    tail = np.zeros(0, np.float32)
    for number, (wave, pause) in enumerate(zip(waves, pauses, strict=True)):
        fade = min(len(wave) // 2, _FADE)
        if pause:
            tail = np.zeros(fade, np.float32)
        overlap = min(len(tail), len(wave) // 2)
        piece = _cross_faded(tail, wave, overlap)
        is_last = number + 1 == len(pauses)
        end = len(piece)
        if not is_last and pauses[number + 1]:
            piece[end - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)
            piece = np.pad(piece, (0, int(pauses[number + 1] * SAMPLE_RATE)))
            end = len(piece)
        elif not is_last:
            end -= min(int(cross_fade * SAMPLE_RATE), len(wave) - overlap)
        yield piece[:end]
        tail = piece[end:]


def _cross_faded(first: Floats, second: Floats, overlap: int) -> Floats:
    rising = np.linspace(0, 1, overlap, dtype=np.float32)
    start = len(first) - overlap
    both = first[start:] * rising[::-1] + second[:overlap] * rising
    return np.concatenate([first[:start], both, second[overlap:]])
