"""Whether texts are in step with their clips, and which sentences are held out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets.audit.pairing import slip_by_length
from sinhala_assets.dataset.split import SpokenSentence, hold_out
from sinhala_assets.verdicts import Reason


def reading(rows=40, spread=0.4, typical=50, seed=0):
    """Two speakers whose pace varies as a real reader's does."""
    rng = np.random.default_rng(seed)
    lengths, pace = (typical * rng.lognormal(0, spread, rows)).astype(int) + 1, rng.choice([8, 13], rows)
    seconds = (lengths + 4) / pace * rng.lognormal(0, 0.1, rows)
    columns = {"line": range(1, rows + 1), "spoken": ["ක" * n for n in lengths], "speaking": seconds}
    return pd.DataFrame(columns).assign(file="/a/list.txt", cause=None, speaker=pace.astype(str))


def slipped(table, start, offset):
    return table.assign(spoken=[*table["spoken"][:start], *np.roll(table["spoken"][start:], offset)])


@pytest.mark.parametrize(("rows", "start", "offset"), [(40, 0, 1), (40, 0, -1), (60, 30, 1), (900, 700, -12)])
def test_a_slip_is_found_with_its_offset_and_line(rows, start, offset):
    for seed in range(5):
        table = reading(rows, seed=seed)
        table.loc[[3, rows - 9], "speaking"] = 0
        assert slip_by_length(table) == ""
        wrong = slipped(table, start, offset)
        found = slip_by_length(wrong)
        assert f"(offset {offset:+d})" in found
        assert abs(int(found.split("line ")[1].split()[0]) - start) <= abs(offset) + 10
        wrong.loc[start:, "cause"] = Reason.EXCLUDED
        assert slip_by_length(wrong) == ""


def test_chance_is_no_slip():
    by_length = reading(200).sort_values("spoken").reset_index(drop=True)
    slower = reading(1000)
    slower.loc[700:, "speaking"] *= 1.5
    for table in (reading(5), reading(3000, spread=0.01), reading(200, typical=5), by_length, slower):
        assert slip_by_length(table) == ""


@given(st.lists(st.text("කමන", min_size=1, max_size=3), min_size=1), st.lists(st.text("කමන", max_size=4)))
def test_the_held_out_sentences_stay_as_data_is_added(sentences, added):
    clips = [SpokenSentence(sentence, f"audio {n}", "a") for n, sentence in enumerate(sentences)]
    first = hold_out(clips, 0.2, 0, None)
    assert set(first.sentences) < set(sentences)
    assert bool(first.sentences) == (len(set(sentences)) > 1)
    assert first == hold_out(clips[::-1], 0.2, 0, None)
    if first.sentences:
        assert (
            hold_out(
                [SpokenSentence(text, f"new {text}", "a") for text in added] + clips, 0.2, 0, first
            ).sentences
            == first.sentences
        )
        corrected = hold_out([clip._replace(sentence=clip.sentence + "ව") for clip in clips], 0.2, 0, first)
        assert {text + "ව" for text in first.sentences} == set(corrected.sentences) - set(first.sentences)


@given(st.lists(st.integers(2, 40), min_size=1, max_size=6), st.integers(0, 99), st.booleans())
def test_each_speaker_is_held_out_and_trained_on(sizes, seed, share_prompts):
    clips = [
        SpokenSentence(f"{n}" if share_prompts else f"{speaker} {n}", f"{speaker}/{n}", str(speaker))
        for speaker, size in enumerate(sizes)
        for n in range(size + 20 * share_prompts)
    ]
    first_speaker = hold_out([clip for clip in clips if clip.speaker == "0"], 0.05, seed, None)
    for earlier in (None, first_speaker):
        held = set(hold_out(clips, 0.05, seed, earlier).sentences)
        sides = {(clip.speaker, clip.sentence in held) for clip in clips}
        assert len(sides) == 2 * len(sizes)
    assert set(first_speaker.sentences) <= held


@pytest.mark.parametrize("seed", range(20))
def test_a_clip_with_two_texts_is_on_one_side(seed):
    clips = [SpokenSentence(f"s{n}", f"audio{min(n, 3)}", "a") for n in range(6)]
    first = hold_out(clips, 0.2, seed, None)
    assert (len(first.sentences), "audio3" in first.audio) == (1, False)
    assert hold_out(clips, 0.2, seed, first) == first
    clips += [SpokenSentence(text, "added", "a") for text in (first.sentences[0], "other")]
    second = hold_out(clips, 0.2, seed, first)
    assert ("other" in second.sentences, hold_out(clips, 0.2, seed, second)) == (True, second)
