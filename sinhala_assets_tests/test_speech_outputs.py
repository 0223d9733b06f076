"""The ways out of `speak` and `Voice`: formats, standard output, timings, and a voice on the Hub."""

import json
import resource
import subprocess
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError, Voice
from sinhala_assets.audio.encode import encode, write_audio
from sinhala_assets.speech.joins import join
from sinhala_assets.speech.timings import Timing, write_timings
from sinhala_assets_tests.loopback_hub import REPO
from sinhala_assets_tests.support import PROGRAM, decoded, flip_bit, likeness, speech_like

STORY = "# කතාව\nමිල **රු. 250**යි. 3 < 4 ද?\n\n" + "මම ගෙදර යනවා, " * 30 + "ඔව්."
CODECS = {"mp3": "mp3", "opus": "opus", "aac": "aac", "flac": "flac", "wav": "pcm_s16le"}


@pytest.mark.parametrize("name", CODECS)
def test_a_format_holds_the_samples_and_a_sentence_is_whole_before_the_next(name, tmp_path):
    pieces = [np.pad(speech_like(0.6, seed, edges=0), (0, 7200)).astype(np.float32) for seed in (1, 2)]
    chunks, wanted = list(encode(pieces, name)), np.concatenate(pieces)
    assert write_audio(tmp_path / "file", pieces, name) == 1.8
    for data in (b"".join(chunks), (tmp_path / "file").read_bytes()):
        samples, codec = decoded(data)
        assert (codec, 0 <= len(samples) - len(wanted) < 2400) == (CODECS[name], True)
        assert likeness(samples, wanted) > 0.98
    assert name == "flac" or likeness(decoded(chunks[0])[0], pieces[0][:14400]) > 0.98
    assert name == "aac" or soundfile.info(tmp_path / "file").duration == pytest.approx(1.8, abs=0.01)


@given(st.lists(st.tuples(st.integers(4000, 9000), st.sampled_from([0, 0.3])), min_size=1, max_size=6))
def test_joined_parts_have_no_click_and_lose_only_their_cross_fades(parts):
    pauses = [0, *(pause for _, pause in parts[1:])]
    pieces = list(join([np.ones(size, np.float32) for size, _ in parts], pauses, 0.15))
    whole, most = np.concatenate(pieces), sum(size for size, _ in parts) + 7200 * np.count_nonzero(pauses)
    assert (len(pieces), min(map(len, pieces)) > 0) == (len(parts), True)
    assert most - 3600 * (pauses.count(0) - 1) <= len(whole) <= most
    assert np.abs(np.diff(whole)).max() < 0.003


def test_sentences_are_the_speech_with_its_written_text_and_times(voice_folder):
    voice = Voice.load(voice_folder)
    sentences, whole = list(voice.sentences(STORY, steps=1)), voice.speak(STORY, steps=1).samples
    assert [one.text[:12] for one in sentences] == ["කතාව", "මිල රු. 250ය", "3 < 4 ද?", "මම ගෙදර යනවා"]
    assert len(voice.parts(STORY)) > len(sentences)
    assert np.array_equal(np.concatenate([one.samples for one in sentences]), whole)
    for one, following, pause in zip(sentences, sentences[1:], (0.8, 0.3, 0.8), strict=False):
        end, start = round(one.end * 24000), round(following.start * 24000)
        assert (start - end, whole[end:start].any(), whole[[end - 2, start + 1]].all()) == (
            pause * 24000,
            False,
            True,
        )
    assert (sentences[0].start, sentences[-1].end) == (0, len(whole) / 24000)
    assert decoded(b"".join(voice.encode("මම", "opus", steps=1)))[1] == "opus"
    with pytest.raises(UserError, match="Give one of mp3"):
        voice.encode("මම", "wma")
    next(stream := voice.stream(STORY, steps=1, cancel=(cancel := threading.Event())))
    cancel.set()
    with pytest.raises(CancelledError):
        next(stream)


def test_speak_writes_the_format_of_its_suffix_with_timings(cli, voice_folder, tmp_path):
    def speak(output, *flags):
        return cli(
            "speak", "--voice", voice_folder, "--text", "මම 2යි. ඔබ?", "--steps", 1, "--output", output, *flags
        )

    times = tmp_path / "times.json"
    for suffix, codec in (CODECS | {"MP3": "mp3", "ogg": "opus", "mine": "pcm_s16le"}).items():
        output = tmp_path / f"out.{suffix}"
        assert speak(output, "--timings", times).status == 0
        samples, found = decoded(output.read_bytes())
        rows = json.loads(times.read_text())
        assert (found, [row["text"] for row in rows]) == (codec, ["මම 2යි.", "ඔබ?"])
        assert len(samples) / 24000 == pytest.approx(rows[-1]["end"], abs=0.1)
    times.write_text("mine")
    for wrong, cause in (
        (("out.mp3", "--timings", times), "add --force"),
        (("out.mp3", "--timings", "times.doc"), ".srt, .vtt, .json"),
        (("out.m4a",), "End it in .mp3"),
        (("out.mp3", "--format", "flac"), "names mp3"),
    ):
        assert cause in speak(tmp_path / wrong[0], *wrong[1:]).err
    assert speak(tmp_path / "lines", "--each-line", "--format", "flac").status == 0
    assert decoded((tmp_path / "lines/0001.flac").read_bytes())[1] == "flac"


@pytest.mark.parametrize("name", [*CODECS, "pcm"])
def test_a_full_disk_gives_a_message(name, tmp_path):
    pieces = [speech_like(3).astype(np.float32)] * 9
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, before[1]))
    try:
        with pytest.raises(UserError, match="Free some disk space") as caught:
            write_audio(tmp_path / "out", pieces, name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (caught.value.subject, list(tmp_path.iterdir())) == (str(tmp_path / "out"), [])


@pytest.mark.large
def test_standard_output_has_only_the_audio(voice_folder):
    command = [
        *PROGRAM,
        "speak",
        "--voice",
        voice_folder,
        "--text",
        "මම. ඔබ",
        "--steps",
        "1",
        "--output",
        "-",
    ]
    samples = decoded(subprocess.check_output(command))[0]
    assert likeness(samples, np.clip(Voice.load(voice_folder).speak("මම. ඔබ", steps=1).samples, -1, 1)) > 0.99


def test_standard_output_takes_any_format(voice_folder, capsysbinary):
    from sinhala_assets.cli import main

    assert not main(
        ["speak", f"--voice={voice_folder}", "--text=මම", "--steps=1", "--output=-", "--format=pcm"]
    )
    samples = np.frombuffer(capsysbinary.readouterr().out, "<i2") / 32768
    assert (
        np.abs(samples - np.clip(Voice.load(voice_folder).speak("මම", steps=1).samples, -1, 1)).max() < 1e-4
    )


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
def test_a_player_reads_the_timings_as_text(suffix, tmp_path):
    import av

    timings = [Timing("මම <b> & --> {\\an8}", 0, 1.2344), Timing("ඔබ", 3599.9996, 3601.5)]
    write_timings(path := tmp_path / f"times{suffix}", timings)
    with av.open(path) as container:
        cues = [packet for packet in container.demux() if packet.size]
        assert [(cue.pts, cue.duration) for cue in cues] == [(0, 1234), (3_600_000, 1500)]
        text = bytes(cues[0]).decode()
    assert text == {".vtt": "මම &lt;b&gt; &amp; --&gt; {\\an8}", ".srt": "මම ‹b› & --› ❴\\an8❵"}[suffix]


def test_a_voice_on_the_hub(hub, voice_folder, cli, hub_cache):
    first = hub.commit_folder(voice_folder)
    hub.commit({"lexicon.tsv": "TV\tටීවී\n".encode()})
    address, wanted = f"hf://{REPO}", Voice.load(voice_folder).speak("මම", steps=1).samples
    assert np.array_equal(Voice.load(address).speak("මම", steps=1).samples, wanted)
    assert (Voice.load(address).parts("TV"), len(hub.downloads())) == (["ටීවී"], 1)
    flip_bit(next(hub_cache.glob("*/snapshots/*/model.safetensors")))
    assert (Voice.load(f"{address}@{first}").parts("TV"), len(hub.downloads())) == (["රූපවාහිනිය"], 2)
    hub.commits[hub.commit({})].pop("vocoder.safetensors")
    for wrong, cause in (
        (address, "is not a voice"),
        ("hf://a", "OWNER/REPO"),
        ("hf://a/b", "Check the address"),
    ):
        with pytest.raises(UserError, match=cause):
            Voice.load(wrong)
    hub.stop()
    result = cli("speak", "--voice", f"{address}@{first}", "--text", "TV", "--show")
    assert (result.out, "Using the copy" in result.err) == ("රූපවාහිනිය\n", True)
