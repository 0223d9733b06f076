"""Each transcript row finds its clip, its span and its speaker."""

import json
from pathlib import Path

import numpy as np
import pytest

from sinhala_assets import UserError
from sinhala_assets_tests.recordings import TEXTS, clips, outcome, write
from sinhala_assets_tests.support import SENTENCES, kind_of, speech_like, write_clip


def test_clips_are_matched_by_id_or_path(audited, top):
    found = clips(top / "audio", "a/x.1.wav", "b/x.1.WAV", "1.flac", "deep/y.wav")
    names = ["a/x.1.wav", "C:\\old\\b\\x.1.wav", "1", '"y', "x.1", "y.mp3", "c/y.wav"]
    listed = write(top / "list.txt", *(f"1|{name}|{SENTENCES[0]} {'ක' * n}" for n, name in enumerate(names)))
    faults = ["several clips have this name", "clip already used by another row: line 4", "missing"]
    assert outcome(audited(listed, top / "audio")) == [*found, *faults]


def test_a_text_file_beside_each_clip(audited, top):
    found = clips(top, "a.wav", "b.mp3")
    for name, text in zip("ab", TEXTS, strict=False):
        write(top / f"{name}.txt", *text.split())
    assert [(row.id, row.text, row.clip) for row in audited(top)] == [*zip("ab", TEXTS, found, strict=False)]


def test_row_numbers_are_never_taken_for_clips(audited, top):
    found = clips(top, "1.wav", "2.wav", "3.wav", "4.wav")
    for header, suffix in (("no|file|text", ""), ("", ".wav"), ("", "")):
        listed = write(
            top / "list.csv", header, *(f"{n}|{n + 2}{suffix}|{t}" for n, t in enumerate(TEXTS, 1))
        )
        if not header and not suffix:
            with pytest.raises(UserError, match=r"column 1 and column 2 both name clips.*`clip_column`"):
                audited(listed)
        assert outcome(audited(listed, clip_column="" if header or suffix else "2")) == [
            *found[2:],
            "missing",
        ]


def test_a_path_in_another_case_is_found_if_only_one_file_fits(audited, top):
    found = clips(top, "wavs/12.wav", "wavs/a.wav", "wavs/A.wav", "wavs/bb.wav", "wavs/BB.wav")
    listed = write(
        top / "list.txt", *(f"{n}|{t}" for n, t in zip(("Wavs/12.wav", "A", "Bb"), TEXTS, strict=True))
    )
    assert outcome(audited(listed)) == [found[0], found[2], "several clips have this name"]


def test_rolling_captions_give_each_line_once(audited, top):
    clips(top, "talk.wav")
    cues = []
    for n, text in enumerate(TEXTS):
        above, timed = TEXTS[n - 1] if n else " ", text.replace(" ", f"<00:00:0{n}.500><c> ", 1) + "</c>"
        cues += [
            f"00:0{n}.000 --> 00:0{n}.990",
            above,
            timed,
            "",
            f"00:0{n}.990 --> 00:0{n + 1}.000",
            text,
            " ",
            "",
        ]
    # A line that is really said twice.
    rows = audited(write(top / "talk.vtt", "WEBVTT", "", *cues, "00:03.000 --> 00:04.000", TEXTS[2]))
    assert [(row.start, row.text) for row in rows] == list(enumerate([*TEXTS, TEXTS[2]]))


def test_rows_in_one_column_of_a_spreadsheet_and_in_a_legacy_font(audited, top):
    clips(top, "0.wav", "1.wav", "2.wav", "3.wav")
    listed = write(top / "list.csv", f"0|{TEXTS[0]}", f'"1|{TEXTS[1]}"', f"2|{TEXTS[2]}", "3|uu wo f.or hkjd")
    *rows, legacy = audited(listed)
    assert ([row.text for row in rows], legacy.status, kind_of(legacy.reason)) == (
        TEXTS,
        "dropped",
        "legacy FM font",
    )


def test_a_kaldi_folder(audited, top):
    found = clips(top / "audio", "a/take.wav", "b/take.wav", "with space.flac")
    write(top / "train/text", *(f"u{n} {text}" for n, text in enumerate(TEXTS)), "u9 මම")
    command = f"u2 sox '{found[2]}' -t wav - | touch {top}/ran |"
    write(top / "train/wav.scp", "u0 /old/audio/a/take.wav", "u1\taudio/b/take.wav", command)
    write(top / "train/utt2spk", "u0 amal", "u1 kamal", "u2 amal")
    for name in ("text", "wav.scp"):
        write(top / "train/split1/1" / name, (top / "train" / name).read_text())
    for rows in (audited(top / "train"), audited(top / "train/wav.scp", top / "audio")):
        assert outcome(rows) == [*found, "missing"]
        assert [(row.id, row.speaker) for row in rows[:2]] == [("u0", "amal"), ("u1", "kamal")]
    assert not (top / "ran").exists()


@pytest.mark.parametrize("layout", ["srt", "vtt", "audacity", "labels from a spreadsheet", "nemo", "kaldi"])
def test_a_long_recording_with_times(audited, top, layout):
    parts = [speech_like(1.6, seed=n) * 0.5**n for n in range(3)]
    clip = write_clip(top / "talk.flac", np.concatenate(parts))
    spans = [(2 * n, 2 * n + 2, text) for n, text in enumerate(TEXTS)] + [(8, 9, "මම")]
    if layout == "kaldi":
        write(top / "wav.scp", "talk talk.flac")
        write(top / "segments", *(f"u{a} talk {a} {b}" for a, b, _ in spans))
    name, form = {
        "srt": ("talk.si.srt", "{0}\n00:00:0{0},000 --> 00:00:0{1},000\n{2}\n"),
        "vtt": ("talk.vtt", "00:0{0}.000 --> 00:0{1}.000\n{2}\n"),
        "audacity": ("Labels 1.txt", "{0}.000000\t{1}.000000\t{2}"),
        "nemo": (
            "train.json",
            '{{"audio_filepath": "/x/talk.flac", "offset": {0}, "duration": 2, "text": "{2}"}}',
        ),
        "kaldi": ("text", "u{0} {2}"),
        "labels from a spreadsheet": ("talk.csv", '"{0},0";"{1},0";"{2}"'),
    }[layout]
    *rows, beyond = audited(write(top / name, *(form.format(*span) for span in spans)))
    assert [(row.start, row.end, row.text, row.reason, row.clip) for row in rows] == [
        (*s, "", str(clip)) for s in spans[:3]
    ]
    assert np.diff([row.measured.level for row in rows]) == pytest.approx([-6, -6], abs=0.5)
    assert (len({row.id for row in rows}), kind_of(beyond.reason)) == (3, "outside its recording")
    assert audited(write(top / name, *(form.format(*span) for span in spans[1:])))[0].id == rows[1].id


def test_labels_at_whole_seconds(audited, top):
    clips(top, "talk.wav")
    rows = audited(write(top / "talk.csv", '0,0.5,"මම, ඔබ"', "0.5,1.0,අපි", "1,2,25 දී", "1.2,1.8,ගෙදර"))
    assert [(row.start, row.end) for row in rows] == [(0, 0.5), (0.5, 1), (1, 2), (1.2, 1.8)]


def test_nemo_records_in_an_array_keep_their_offsets(audited, top):
    clips(top, "talk.wav")
    records = [{"audio_filepath": "talk.wav", "offset": n, "duration": 1, "text": TEXTS[n]} for n in (0, 1)]
    rows = audited(write(top / "train.json", json.dumps(records, indent=2)))
    assert [(row.start, row.end) for row in rows] == [(0, 1), (1, 2)]


def test_hugging_face_parquet_and_audiofolder(audited, top, tmp_path):
    from datasets import Audio, Dataset

    found = clips(tmp_path / "elsewhere", "0.wav", "1.mp3", "2.flac")
    audio = [{"bytes": Path(clip).read_bytes(), "path": Path(clip).name} for clip in found]
    columns = {
        "audio": [*audio, None],
        "sentence": SENTENCES,
        "speaker_id": [7, 7, 8, 8],
        "tokens": [[1, 2]] * 4,
    }
    Dataset.from_dict(columns).cast_column("audio", Audio(decode=False)).to_parquet(top / "train.parquet")
    rows = audited(top)
    assert outcome(rows) == [str(top / "train.parquet")] * 3 + ["missing"]
    assert [(row.id, row.speaker, Path(row.audio).read_bytes()) for row in rows[:3]] == [
        (str(n), "778"[n], audio[n]["bytes"]) for n in range(3)
    ]

    (top / "train.parquet").unlink()
    found = clips(top, "test/0.wav", "train/0.wav")
    write(top / "test/metadata.csv", "file_name,transcription", f"0.wav,{TEXTS[0]}")
    write(top / "train/metadata.jsonl", json.dumps({"file_name": "0.wav", "text": TEXTS[2]}))
    assert outcome(audited(top, top)) == found
    assert not list(tmp_path.glob("data/.state/cache/audio/*"))


@pytest.mark.parametrize(
    ("form", "folder"),
    [
        ("c{n}|roman {n}|{t}|{s}", ""),
        ("c{n}\t{s}\t{t}", ""),
        ("sin_{s}_000000000{n}\t{t}", ""),
        ("c{n}|{t}", "{s}/"),
    ],
)
def test_speakers_from_a_column_or_the_layout(audited, top, form, folder):
    speakers = ["2241", "2241", "3531", "3531"]
    lines = [form.format(n=n, t=SENTENCES[n], s=s) for n, s in enumerate(speakers)]
    names = [line.replace("\t", "|").partition("|")[0] + ".wav" for line in lines]
    clips(top, *(folder.format(s=s) + name for s, name in zip(speakers, names, strict=True)))
    rows = audited(listed := write(top / "list.txt", *lines), speaker=[3531])
    assert [(row.speaker, row.reason) for row in rows] == [("2241", "another speaker")] * 2 + [
        ("3531", "")
    ] * 2
    with pytest.raises(UserError, match=r"no speaker amal.*2241, 3531"):
        audited(listed, speaker=["amal"])


def test_recordings_may_lie_in_the_data_folder(audited, tmp_path):
    clips(tmp_path / "data", "wavs/a.wav", "builds/a.wav")
    (row,) = audited(write(tmp_path / "data/list.txt", "a|මම ගෙදර"))
    assert row.clip == str(tmp_path / "data/wavs/a.wav")
