"""Whether texts are in step with their clips, and which sentences are held out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets.corpus.clip_list import EXCLUDED
from sinhala_assets.corpus.pairing import pairing_by_length
from sinhala_assets.corpus.split import SpokenSentence, hold_out


def reading(rows=40, spread=0.4, typical=50, seed=0):
    """Two speakers whose pace varies as a real reader's does."""
    rng = np.random.default_rng(seed)
    lengths, pace = (typical * rng.lognormal(0, spread, rows)).astype(int) + 1, rng.choice([8, 13], rows)
    seconds = (lengths + 4) / pace * rng.lognormal(0, 0.1, rows)
    columns = {"line": range(1, rows + 1), "spoken": ["ක" * n for n in lengths], "speaking": seconds}
    return pd.DataFrame(columns).assign(file="/a/list.txt", fault="", reason="", speaker=pace.astype(str))


def slipped(table, start, offset):
    return table.assign(spoken=[*table["spoken"][:start], *np.roll(table["spoken"][start:], offset)])


@pytest.mark.parametrize(("rows", "start", "offset"), [(40, 0, 1), (40, 0, -1), (60, 30, 1), (900, 700, -12)])
def test_a_slip_is_found_with_its_offset_and_line(rows, start, offset):
    for seed in range(5):
        table = reading(rows, seed=seed)
        table.loc[[3, rows - 9], ["speaking", "fault"]] = 0, "missing"
        assert pairing_by_length(table).verdict == "in step"
        found = pairing_by_length(slipped(table, start, offset))
        assert (found.verdict, f"(offset {offset:+d})" in found.message) == ("out of step", True)
        assert abs(int(found.message.split("line ")[1].split()[0]) - start) <= abs(offset) + 5


def test_too_little_evidence_is_no_verdict():
    by_length = reading(200).sort_values("spoken").reset_index(drop=True)
    for table in (reading(5), reading(200, spread=0.01), reading(200, typical=5), by_length):
        assert {pairing_by_length(slipped(table, 0, offset)).verdict for offset in (0, 1)} == {"cannot tell"}
    shuffled = reading(100).assign(spoken=reading(100, seed=1)["spoken"])
    assert "another order" in pairing_by_length(shuffled).message


@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_that_fits_no_near_offset_is_found(seed):
    table = reading(1000, seed=seed)
    shuffled = table.assign(
        spoken=[*table["spoken"][:700], *table["spoken"][700:].sample(frac=1, random_state=0)]
    )
    for wrong in (shuffled, slipped(table, 700, 60)):
        found = pairing_by_length(wrong)
        assert found.verdict == "out of step"
        assert abs(int(found.message.split("line ")[1].split()[0]) - 700) < 10
        wrong.loc[700:, "reason"] = EXCLUDED
        assert pairing_by_length(wrong).verdict == "in step"
    # A slower day is no slip.
    table.loc[700:, "speaking"] *= 1.5
    assert pairing_by_length(table).verdict != "out of step"


@given(st.lists(st.text("කමන", min_size=1, max_size=3), min_size=1), st.lists(st.text("කමන", max_size=4)))
def test_the_held_out_sentences_stay_as_data_is_added(sentences, added):
    clips = [SpokenSentence(sentence, f"audio {n}", "a") for n, sentence in enumerate(sentences)]
    first = hold_out(clips, 0.2, 0, None)
    assert set(first.sentences) < set(sentences)
    assert bool(first.sentences) == (len(set(sentences)) > 1)
    assert first == hold_out(clips[::-1], 0.2, 0, None)
    if first.sentences:
        assert (
            hold_out([SpokenSentence(text, "new", "a") for text in added] + clips, 0.2, 0, first).sentences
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


@pytest.mark.parametrize("spread", [0.15, 0.2])
def test_prompts_of_similar_length_with_other_texts_are_found(spread):
    for seed in range(5):
        table = reading(300, spread, seed=seed)
        assert pairing_by_length(table).verdict == "in step"
        other = table.assign(spoken=reading(300, spread, seed=seed + 50)["spoken"])
        assert pairing_by_length(other).verdict == "out of step"
