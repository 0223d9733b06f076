"""A peer on the same faults and cuts: torchaudio's aligner, over an English wav2vec2 and romanised text."""

import argparse
import json
import random
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from listener import KINDS, plant
from long_recordings import Said, report
from torchaudio.functional import forced_align
from transformers import AutoTokenizer, Wav2Vec2ForCTC

from sinhala_assets.audio.io import stream_mono
from sinhala_assets.listen.phonemes import PHONEMES, listener_phonemes
from sinhala_assets.segments.clip_index import audio_files

MODEL, RATE, FRAME = "facebook/wav2vec2-base-960h", 16000, 320
LETTERS = "A A A A I EE U OO E E O O K G NG CH J NY T D ND TH D N ND P B M MB Y R L V S SH H F NG"
ROMAN = dict(zip(PHONEMES, LETTERS.split(), strict=True))


class Peer:
    def __init__(self) -> None:
        self.model = Wav2Vec2ForCTC.from_pretrained(MODEL).requires_grad_(False)
        self.vocab = AutoTokenizer.from_pretrained(MODEL).get_vocab()

    def hear(self, path: Path) -> torch.Tensor:
        samples = torch.tensor(np.concatenate([*stream_mono(path, RATE)]))
        samples = torch.nn.functional.pad(samples / samples.std(), (0, 80))
        starts = range(0, len(samples) - 400, 20 * RATE)
        return torch.cat(
            [self.model(samples[None, at : at + 20 * RATE + 80]).logits[0] for at in starts]
        ).log_softmax(1)

    def tokens(self, text: str) -> list[int]:
        words = ("".join(ROMAN.get(one, "") for one in listener_phonemes(word)) for word in text.split())
        return [self.vocab[letter] for letter in "|".join(filter(None, words))]

    def mismatch(self, scores: torch.Tensor, text: str) -> float:
        """As ours: the text's cost against the free path's, in its worst 0.8 s."""
        try:
            _, own = forced_align(scores[None], torch.tensor([self.tokens(text)], dtype=torch.int32))
        except RuntimeError:
            return np.inf
        return np.convolve(scores.max(1).values - own[0], np.ones(40)).max()

    def cut(self, path: Path) -> pd.DataFrame:
        """With a star token between sentences for unscripted speech, as torchaudio's tutorial has it."""
        scores, texts = self.hear(path), path.with_suffix(".txt").read_text(encoding="utf-8").split("\n\n")
        # A free star would take all the speech, so it costs about what a wrong letter does.
        scores, star = torch.cat([scores, scores.max(1, keepdim=True).values - 3], 1), scores.shape[1]
        tokens = [star, *(token for text in texts for token in (*self.tokens(text), star))]
        frames = forced_align(scores[None], torch.tensor([tokens], dtype=torch.int32))[0][0].numpy()
        onsets = np.flatnonzero((frames > 0) & (frames != np.append(0, frames[:-1]))) * FRAME / RATE
        stars = np.flatnonzero(np.array(tokens) == star)
        starts, ends = onsets[stars[:-1] + 1], onsets[stars[1:] - 1]
        middles = (starts[1:] + ends[:-1]) / 2
        starts, ends = np.maximum(starts - 0.3, [0, *middles]), np.minimum(ends + 0.4, [*middles, np.inf])
        texts = [" ".join(text.split()) for text in texts]
        return pd.DataFrame({"clip": str(path), "text": texts, "start": starts, "end": ends})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path, help="id|text, with the clips beside it")
    parser.add_argument("recordings", type=Path, help="a folder that long_recordings.py has made")
    arguments, peer, draw = parser.parse_args(), Peer(), random.Random(0)
    truth = json.loads((arguments.recordings / "truth.json").read_text())
    rows = pd.concat([peer.cut(arguments.recordings / "in" / name) for name in truth])
    report("rows cut", rows, {name: [Said(*one) for one in said] for name, said in truth.items()})
    clips = {path.stem: path for path in audio_files(arguments.transcript.parent)}
    texts = dict(
        line.split("|")[:2] for line in arguments.transcript.read_text(encoding="utf-8").splitlines()
    )
    start, scores = time.perf_counter(), [peer.hear(clips[name]) for name in texts]
    print(f"{sum(map(len, scores)) * FRAME / RATE / (time.perf_counter() - start):.1f} x real time")
    pairs = list(zip(scores, texts.values(), strict=True))
    good = np.array([peer.mismatch(*pair) for pair in pairs])
    limit = np.percentile(good[::2], 96)
    print(
        f"odd rows, at the limit that drops 4% of the good even ones: good {(good[1::2] > limit).mean():.1%}"
    )
    for kind in KINDS:
        found = [
            peer.mismatch(own, plant(kind, text, [*texts.values()], draw)) > limit
            for own, text in pairs[1::2]
        ]
        print(f"{kind}: {np.mean(found):.1%}")


if __name__ == "__main__":
    main()
