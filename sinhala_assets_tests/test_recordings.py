"""From files to judged utterances, without Dagster."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest

from sinhala_assets import UserError
from sinhala_assets.audio import measure
from sinhala_assets.corpus import measurements
from sinhala_assets.corpus.audit import audit, read_rows
from sinhala_assets.corpus.utterance import kind_of
from sinhala_assets.settings import Settings
from sinhala_assets.store import Store
from sinhala_assets.text.decoding import looks_like_legacy_font
from sinhala_assets_tests.support import SENTENCES, speech_like, write_clip

TEXTS = SENTENCES[:3]


@pytest.fixture
def top(tmp_path):
    (tmp_path / "my corpus").mkdir()
    return tmp_path / "my corpus"


@pytest.fixture
def audited(tmp_path):
    def run(corpus, audio="", **given):
        store, settings = Store(tmp_path / "data"), Settings(corpus=[str(corpus)], audio=str(audio), **given)
        rows, decided = read_rows(store, settings)
        audit(rows, decided, store, settings)
        return rows

    return run


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def clips(folder, *names, rate=24000):
    return [
        str(write_clip(folder / name, speech_like(1.6, n, rate=rate), rate)) for n, name in enumerate(names)
    ]


def outcome(rows):
    return [row.reason or row.clip for row in rows]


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


@pytest.mark.parametrize(
    ("suffix", "rate"), [(".mp3", 48000), (".ogg", 44100), (".aiff", 44101), (".flac", 11025)]
)
def test_whatever_libsndfile_reads(audited, top, suffix, rate):
    found = clips(top / "clips", "c0" + suffix, rate=rate)
    (row,) = audited(
        write(top / "validated.tsv", "client_id\tpath\tsentence", f"f3e\tc0{suffix}\t{TEXTS[0]}")
    )
    assert (row.clip, row.status, row.speaker, row.measured.sample_rate) == (*found, "kept", "f3e", rate)


def encode(path, samples, form, codec, video=False, **options):
    import av

    with av.open(str(path), "w", form, options=options) as container:
        stream = container.add_stream(codec, 48000, layout="mono")
        if video:
            picture = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
        frame.rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


ENCODINGS = {
    "a.m4a": ("ipod", "aac", {}),
    "a.aac": ("adts", "aac", {}),
    "a.wav": ("webm", "libopus", {"live": "1"}),
    "a.mp4": ("mp4", "aac", {"video": True}),
    "a.mp3": ("mp3", "libmp3lame", {"write_xing": "0"}),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_compressed_formats_are_read_by_their_content(audited, top, name):
    form, codec, options = ENCODINGS[name]
    encode(top / name, speech_like(1.6, rate=48000), form, codec, **options)
    (row,) = audited(write(top / "list.txt", f"a|{TEXTS[0]}"))
    assert (row.reason, row.measured.duration) == ("", pytest.approx(2, abs=0.08))

    parts = [speech_like(1.6, n, rate=48000) * 0.5**n for n in range(3)]
    encode(top / name, np.concatenate(parts), form, codec, **options)
    rows = audited(
        write(top / "a.txt", *(f"{2 * n}.0\t{2 * n + 2}.0\t{text}" for n, text in enumerate(TEXTS)))
    )
    assert [(row.clip, row.reason) for row in rows] == [(str(top / name), "")] * 3
    assert np.diff([row.measured.level for row in rows]) == pytest.approx([-6, -6], abs=0.7)
    assert [row.measured.speech_start for row in rows] == pytest.approx([0.2] * 3, abs=0.06)


def test_a_playlist_or_a_broken_file_is_unreadable(audited, top):
    clips(top, "real.wav")
    (top / "a.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(100))
    write(top / "b.mp4", "ffconcat version 1.0", "file real.wav")
    assert outcome(audited(write(top / "list.txt", "a|මම", "b|ඔබ"))) == ["unreadable"] * 2


def test_a_channel_that_is_inverted(audited, top):
    speech = speech_like(1.6)
    write_clip(top / "a.wav", np.stack([speech, -0.9 * speech], axis=1))
    write_clip(top / "b.wav", np.stack([speech, speech], axis=1)[::-1])
    inverted, plain = audited(write(top / "list.txt", f"a|{TEXTS[0]}", f"b|{TEXTS[1]}"))
    assert (inverted.reason, inverted.measured.level) == ("", pytest.approx(plain.measured.level, abs=0.5))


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


def test_a_text_that_a_recogniser_stuck_on(audited, top):
    clips(top, *(f"{n}.wav" for n in range(18)))
    texts = [TEXTS[0], TEXTS[0], *[TEXTS[1]] * 15, TEXTS[2]]
    rows = audited(write(top / "list.txt", *(f"{n}|{text}" for n, text in enumerate(texts))))
    assert [kind_of(row.reason) for row in rows] == ["", "", *["repeated text"] * 15, ""]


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
    assert not list(tmp_path.glob("data/.state/embedded/*"))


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
    for memory in tmp_path.glob("data/.state/corpus/*.parquet"):
        memory.write_text("damaged")
    assert audited(top / "list.txt") == again


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".ogg"])
def test_a_damaged_clip_is_measured_or_refused(tmp_path, suffix):
    sound = write_clip(path := tmp_path / f"a{suffix}", speech_like(0.4, edges=0.05)).read_bytes()
    rng, faults = np.random.default_rng(0), set()
    for _ in range(60):
        damaged = bytearray(sound[: rng.choice([len(sound), rng.integers(1, len(sound))])])
        damaged[rng.integers(min(60, len(damaged)))] = rng.integers(256)
        path.write_bytes(damaged)
        found = measure.measure(path)
        assert found.fault or np.isfinite([found.level, found.snr, found.speaking, found.bandwidth]).all()
        faults.add(kind_of(found.fault))
    assert "unreadable" in faults


@pytest.mark.parametrize("step", [1, -1])
def test_tightly_trimmed_clips_may_start_or_end_abruptly(audited, top, step):
    for n, seconds in enumerate([2] * 6 + [1.5]):
        write_clip(top / f"{n}.wav", speech_like(seconds + 0.1, n, edges=0.1)[4800:][::step])
    listed = write(top / "list.txt", *(f"{n}|{SENTENCES[0]}{'කගචජටඩණ'[n]}" for n in range(7)))
    rows = audited(listed)
    assert min(max(row.measured.opening, row.measured.closing) for row in rows) > -6
    assert [kind_of(row.reason) for row in rows] == [""] * 6 + ["cut off"]


@pytest.mark.parametrize("edges", [0.5, 0])
def test_an_mp3_with_no_header_of_its_length(tmp_path, edges):
    """Its length is guessed from the first frame: too long if that is quiet, and too short if it is loud."""
    speech = np.pad(speech_like(2, edges=0)[2400:], (int(edges * 24000), 48000))
    whole = write_clip(path := tmp_path / "a.mp3", speech).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert measure.measure(path).lost > 0.3
    path.write_bytes(whole[whole.index(whole[:2], 100) :])
    found = measure.measure(path)
    assert (found.fault, found.lost, found.duration) == ("", 0, pytest.approx(len(speech) / 24000, abs=0.1))


def test_recordings_may_lie_in_the_data_folder(audited, tmp_path):
    clips(tmp_path / "data", "wavs/a.wav", "builds/a.wav")
    (row,) = audited(write(tmp_path / "data/list.txt", "a|මම ගෙදර"))
    assert row.clip == str(tmp_path / "data/wavs/a.wav")


def test_a_legacy_font_is_told_from_english_and_from_romanised_sinhala():
    legacy = ["uu wo f.or hkjd", "wms fyg mdi,a hkjd", "Y%S ,xldj ,iaik rgla"]
    plain = [
        "mama ada gedara yanawa",
        "The BBC has strengths, e.g. its rhythm.",
        "Mr Perera, www.news.lk",
        "OK",
    ]
    assert [text for text in legacy + plain if looks_like_legacy_font(text)] == legacy
