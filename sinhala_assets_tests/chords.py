"""Speech with a chord for each sound, which a head learns in seconds."""

import numpy as np

from sinhala_assets.listen.phonemes import PHONEMES, listener_phonemes
from sinhala_assets_tests.support import write_clip

SYLLABLES = [c + v for c in "කගතනපමයරලස" for v in ("", "ි", "ු")]


def sentence(n, words=4):
    draw = np.random.default_rng(n)
    return " ".join("".join(draw.choice(SYLLABLES, 3)) for _ in range(words))


def chords(text):
    time = np.arange(1120) / 16000
    pitches = [200 + 110 * PHONEMES.index(sound) for sound in listener_phonemes(text)]
    both = [np.sin(2 * np.pi * p * time) + np.sin(2 * np.pi * 1.5 * p * time) for p in pitches]
    return 0.2 * np.concatenate([np.hanning(1120) * own for own in both])


def say(path, text):
    samples, noise = np.pad(chords(text), 2400), np.random.default_rng(len(path.name) + sum(map(ord, text)))
    write_clip(path, samples + 1e-3 * noise.standard_normal(len(samples)), 16000)
