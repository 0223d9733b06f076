"""The listener's parts: sounds, features and alignment."""

from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets.listen.align import align, best_phonemes
from sinhala_assets.listen.hearing import WORST_MISMATCH, compare_with_text
from sinhala_assets.listen.phonemes import PHONEMES, listener_phonemes
from sinhala_assets.text.phonemes import as_syllables
from sinhala_assets.text.tokens import SINHALA
from sinhala_assets_tests.support import require_public_hub, speech_like


def test_letters_that_are_said_alike_are_one_sound():
    assert listener_phonemes("ශ්\u200dරී ලංකා") == "ශරඊලඅංකආ"
    assert listener_phonemes("ධර්මය, භාෂාව") == listener_phonemes("දර්මය බාශාව")
    assert [listener_phonemes(word) for word in ("කෘෂි", "වෛර", "Google ට", "...")] == [
        "කරඋශඉ",
        "වඅයඉරඅ",
        "*ටඅ",
        "",
    ]
    assert [c for c in SINHALA if c.isalpha() and not listener_phonemes(c)] == []


@given(st.text(PHONEMES, max_size=12))
def test_sounds_can_be_spelt_and_read_back(sounds):
    assert listener_phonemes(as_syllables(sounds)) == sounds


@given(st.integers(0, 10**6), st.text("කමත", min_size=1, max_size=3), st.integers(1, 6))
def test_the_alignment_is_the_best_of_all_paths(seed, sounds, frames):
    scores = np.random.default_rng(seed).uniform(-9, 0, (frames, len(PHONEMES) + 1)).astype(np.float32)
    classes = {"": 0} | {sound: PHONEMES.index(sound) + 1 for sound in sounds}
    # A sound that is heard as a similar one would cost less.
    scores[:, [n for n in range(scores.shape[1]) if n not in classes.values()]] = -99
    totals = [
        sum(scores[frame].max() - scores[frame, classes[sound]] for frame, sound in enumerate(path))
        for path in product(classes, repeat=frames)
        if "".join(sound for sound, _ in groupby(path)) == sounds
    ]
    found = align(scores, sounds)
    assert (found and found[1].sum()) == (pytest.approx(min(totals), abs=1e-3) if totals else None)


def said(text):
    """The scores of a head that is sure of each sound."""
    frames = [0] * 3 + [n for sound in listener_phonemes(text) for n in (PHONEMES.index(sound) + 1, 0, 0, 0)]
    return np.where(np.eye(len(PHONEMES) + 1)[frames] > 0, 0, -12).astype(np.float32)


def test_the_words_that_differ_are_named():
    text = "මම අද උදේ ගෙදර සිට පාසල් ගියා"
    right = compare_with_text(said(text), text)
    assert (right.heard, right.mismatch, right.errors, best_phonemes(said("මම"))[0]) == (text, 0, 0, (3, "ම"))
    wrong = compare_with_text(said(text), text.replace("ගෙදර", "කොළඹ"))
    assert (wrong.mismatch > 30, wrong.written, wrong.instead) == (True, "කොළඹ", "ගෙදර")
    assert "ගෙදර" in compare_with_text(said(text), text.replace("ගෙදර ", "")).instead
    assert compare_with_text(said("මම"), text * 3).mismatch == WORST_MISMATCH
    cut = compare_with_text(said(text)[:-7], text)
    assert (cut.lacks_start, cut.lacks_end, right.lacks_end) == (False, True, False)


def test_a_sound_that_was_hardly_met_is_no_evidence_and_hides_no_other_word():
    text, heard = "ඔහුගේ ඥානය නැත්තම් පුඤ්ඤය වැඩියි", said("ඔහුගේ යානය නැත්තම් පුන්යය වැඩියි")
    assert compare_with_text(heard, text, ["ඤ"]).mismatch < compare_with_text(heard, text).mismatch / 2
    for wrong in (text.replace("නැත්තම් ", ""), text.replace("වැඩියි", "අඩුකර")):
        assert compare_with_text(heard, wrong, ["ඤ"]).mismatch > 15


def test_a_word_in_another_script_may_be_any_sounds_but_hides_no_other_word():
    scores = said("මම ගූගල් බැලුවා පසුව ගියා")
    assert compare_with_text(scores, "මම Google බැලුවා පසුව ගියා").mismatch == 0
    assert compare_with_text(scores, "මම Google බැලුවා ඊයේ ගියා").mismatch > 30


def test_the_features_are_those_of_whispers_own_encoder(tmp_path):
    require_public_hub()
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    from sinhala_assets.hub.encoder import find_encoder
    from sinhala_assets.listen.features import Features
    from sinhala_assets.store import Store

    samples = speech_like(29.6, rate=16000, noise=0.01).astype(np.float32)
    ours = Features(find_encoder(Store(tmp_path), "openai/whisper-tiny").path)(samples).float()
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    mel = WhisperFeatureExtractor()(samples, sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        assert (encoder.layer_norm(ours) - encoder(mel).last_hidden_state[0]).abs().max() < 0.05
