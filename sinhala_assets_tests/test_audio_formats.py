"""Every format of audio is read, and a damaged file is refused."""

import numpy as np
import pytest

from sinhala_assets.audio import measure
from sinhala_assets.audio.io import can_seek_in
from sinhala_assets_tests.recordings import TEXTS, clips, outcome, write
from sinhala_assets_tests.support import kind_of, speech_like, write_clip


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
    "a.m4b": ("ipod", "aac", {}),
    "a.qta": ("mov", "aac", {}),
    "a.3g2": ("3g2", "aac", {}),
    "a.unheard-of": ("nut", "flac", {}),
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


@pytest.mark.parametrize(
    ("name", "form", "codec"), [("a.mp3", "mp3", "libmp3lame"), ("a.opus", "ogg", "libopus")]
)
def test_files_that_were_joined_are_read_whole(top, name, form, codec):
    parts = [encode(top / name, speech_like(1.6, n, rate=48000), form, codec).read_bytes() for n in (1, 2)]
    (top / name).write_bytes(b"".join(parts))
    found = measure.measure(top / name)
    assert (found.duration, found.lost, can_seek_in(top / name)) == (pytest.approx(4, abs=0.15), 0, False)


@pytest.mark.parametrize(("form", "video"), [("webm", False), ("matroska", True)])
def test_a_truncated_matroska_file_is_not_taken_for_whole(top, form, video):
    path = encode(top / "a.mkv", speech_like(6, rate=48000), form, "libopus", video, cluster_time_limit="500")
    assert measure.measure(path).lost == 0
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert measure.measure(path).lost == pytest.approx(0.5, abs=0.15)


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


@pytest.mark.parametrize("edges", [0.5, 0])
def test_an_mp3_with_no_header_of_its_length(tmp_path, edges):
    """Its length is guessed from the first frame: too long if that is quiet, and too short if it is loud."""
    speech = np.pad(speech_like(2, edges=0)[2400:], (int(edges * 24000), 48000))
    whole = write_clip(path := tmp_path / "a.mp3", speech).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert measure.measure(path).lost > 0.3
    path.write_bytes(whole[whole.index(whole[:2], 100) :])
    found = measure.measure(path)
    assert (found.fault, found.lost, found.duration) == (None, 0, pytest.approx(len(speech) / 24000, abs=0.1))
