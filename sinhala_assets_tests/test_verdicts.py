"""Which clips are kept, flagged or dropped where the listener is not used."""

import os
import struct

import numpy as np
import pytest

from sinhala_assets.audio import measure
from sinhala_assets.audit import rows as measurements
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets_tests.recordings import TEXTS, clips, write
from sinhala_assets_tests.support import SENTENCES, kind_of, speech_like, write_clip


def test_each_fault_gets_its_verdict(audited, top):
    rng, text = np.random.default_rng(0), SENTENCES[0]

    def speech(seconds=2, **options):
        return speech_like(seconds, int(rng.integers(1 << 30)), **options)

    original = speech(noise=0.001)
    cases = {
        **{
            f"sound{n}": (speech(2 * pace, noise=0.001), text, "")
            for n, pace in enumerate((0.8, 1, 1, 1.1, 1.25))
        },
        "original": (original, text, ""),
        "piped": (speech(), text, ""),
        "copy": (original, text, "dropped duplicate"),
        "softer": (original / 2, text, "flagged duplicate"),
        "hiss": (0.1 * rng.standard_normal(48000), text, "dropped only noise"),
        "noisy": (speech(noise=0.03), text, "flagged noisy"),
        "ruined": (np.clip(40 * speech(), -1, 1) / 2, text, "dropped clipped"),
        "hot": (np.clip(5.5 * speech(), -1, 1), text, "flagged clipped"),
        "quiet": (speech() / 40, text, "flagged quiet"),
        "phone": (speech(rate=8000), text, "flagged narrow band"),
        "short": (speech(), text, "dropped truncated"),
        "cut": (speech()[:-9000], text, "flagged cut off"),
        "crammed": (speech(0.6), text * 7, "dropped too fast"),
        "fast": (speech(1.1), text, "flagged too fast"),
        "slow": (speech(4), text, "flagged too slow"),
        "digits": (speech(), "ලංකාවේ දිස්ත්‍රික්ක 25", "flagged numbers expanded"),
        "latin": (speech(), "ලංකාව Google ලස්සන රටක්", "flagged Latin words"),
        "dots": (speech(), "...", "dropped no text"),
        "offset": (np.full(24000, 0.3), text, "dropped silent"),
    }
    for name, (samples, _, _) in cases.items():
        write_clip(top / f"{name}.wav", samples, 8000 if name == "phone" else 24000)
    os.truncate(top / "short.wav", 70_000)
    with (top / "piped.wav").open("r+b") as file:
        for offset in (4, 40):
            file.seek(offset)
            file.write(struct.pack("<I", 0xFFFFFFFF))
    cases["sound2"] = cases["sound2"][0], SENTENCES[1], ""
    # So that no ten rows in a row have one text.
    cases["noisy"] = cases["noisy"][0], SENTENCES[1], "flagged noisy"
    listed = write(top / "list.txt", *(f"{name}|{text}" for name, (_, text, _) in cases.items()))
    rows = {row.id: row for row in audited(listed)}
    verdicts = {name: row.reason and f"{row.status} {kind_of(row.reason)}" for name, row in rows.items()}
    assert verdicts == {name: verdict for name, (_, _, verdict) in cases.items()}
    assert (rows["digits"].spoken, rows["short"].reason) == (
        "ලංකාවේ දිස්ත්‍රික්ක විසි පහ",
        "truncated: 39% of it is not in the file",
    )

    mine = str(write(top / "mine.txt", "keep ruined.wav", "Exclude sound0 # a cough", "keep offset"))
    rows = {row.id: row for row in audited(listed, clip_list=mine)}
    assert [rows[name].status for name in ("ruined", "sound0", "offset")] == ["kept", "dropped", "dropped"]


def test_a_rate_is_judged_against_its_own_speakers(audited, top):
    seconds = {"quick": [1.2] * 6, "slow": [3] * 5 + [1.2]}
    lines = []
    for n, (speaker, length) in enumerate((s, length) for s in seconds for length in seconds[s]):
        write_clip(top / f"{n}.wav", speech_like(length, seed=n))
        lines.append(f"{n}|{SENTENCES[0]}{'කගචජටඩණතදනපබ'[n]}|{speaker}")
    assert [kind_of(row.reason) for row in audited(write(top / "list.txt", *lines))] == [""] * 11 + [
        "too fast"
    ]


def test_only_new_and_changed_clips_are_measured(audited, top, tmp_path, monkeypatch):
    measured, real = [], measure.measure
    monkeypatch.setattr(
        measurements, "measure", lambda path, *span: measured.append(path.name) or real(path, *span)
    )
    clips(top, "a.wav", "b.wav", "c.wav")
    (top / "bad.wav").write_text("no audio")
    first = audited(write(top / "list.txt", "a|මම", "b|ඔබ", "bad|අපි"))
    measured.clear()
    write_clip(top / "b.wav", speech_like(1))
    again = audited(write(top / "list.txt", "a|මම", "b|ඔබ", "bad|අපි", "c|අපි"))
    assert sorted(measured) == ["b.wav", "c.wav"]
    assert [again[n].measured == first[n].measured for n in range(3)] == [True, False, True]
    for memory in tmp_path.glob("data/.state/cache/measurements/*"):
        memory.write_text("damaged")
    assert audited(top / "list.txt") == again


@pytest.mark.parametrize("step", [1, -1])
def test_tightly_trimmed_clips_may_start_or_end_abruptly(audited, top, step):
    for n in range(7):
        write_clip(top / f"{n}.wav", speech_like(2.1, n, edges=0.1)[4800:][::step])
    listed = write(top / "list.txt", *(f"{n}|{SENTENCES[0]}{'කගචජටඩණ'[n]}" for n in range(7)))
    rows = audited(listed)
    assert min(max(row.measured.opening, row.measured.closing) for row in rows) > -6
    assert [row.reason for row in rows] == [""] * 7
    for n in range(6):
        write_clip(top / f"{n}.wav", speech_like(2, n))
    assert [kind_of(row.reason) for row in audited(listed)] == [""] * 6 + ["cut off"]


def test_a_text_that_a_recogniser_stuck_on(audited, top):
    clips(top, *(f"{n}.wav" for n in range(18)))
    texts = [TEXTS[0], TEXTS[0], *[TEXTS[1]] * 15, TEXTS[2]]
    rows = audited(write(top / "list.txt", *(f"{n}|{text}" for n, text in enumerate(texts))))
    assert [kind_of(row.reason) for row in rows] == ["", "", *["repeated text"] * 15, ""]


def test_a_legacy_font_is_told_from_english_and_from_romanised_sinhala():
    legacy = ["uu wo f.or hkjd", "wms fyg mdi,a hkjd", "Y%S ,xldj ,iaik rgla"]
    plain = [
        "mama ada gedara yanawa",
        "The BBC has strengths, e.g. its rhythm.",
        "Mr Perera, www.news.lk",
        "OK",
    ]
    assert [text for text in legacy + plain if legacy_text_in(text)] == legacy
