"""The ready voice around a tiny stand-in for its model: its files, its parts, and the commands."""

import json
import shutil
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError, Voice
from sinhala_assets.cache import machine_cache
from sinhala_assets.names import READY_VOICE
from sinhala_assets.serve.pages import pages_app
from sinhala_assets.speech.kokoro import files, model
from sinhala_assets.speech.kokoro.symbols import IDS, symbols_of
from sinhala_assets.store import Store
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.phonemes import PHONEMES
from sinhala_assets.text.tokens import SINHALA
from sinhala_assets_tests.servers import app_of, serving
from sinhala_assets_tests.support import decoded, flip_bit

NEWS = "මෙම වසරේ පළමු මාස හය තුළ දිවයිනට පැමිණි සංචාරකයන් සංඛ්‍යාව 12% කින් ඉහළ ගොස් ඇති බව බලධාරීහු පවසති. එය හොඳයි."
SYMBOLS = {number: symbol for symbol, number in IDS.items()}


@pytest.fixture
def asked(monkeypatch):
    """The symbols that the model is given, a part at a time."""
    parts = []

    def speak(own, ids, *more, real=model.Model.speak):
        parts.append("".join(map(SYMBOLS.get, ids)))
        return real(own, ids, *more)

    monkeypatch.setattr(model.Model, "speak", speak)
    return parts


def test_with_no_voice_of_the_users_it_speaks_says_so_and_then_needs_no_hub(cli, kokoro_hub, tmp_path):
    flags = "speak", "--text", "මිල රු. 5යි. ඔබ?", "--output"
    assert cli(*flags[:3], "--show").out == "මිල රුපියල් පහයි.\nඔබ?\n"
    assert kokoro_hub.requests == [], "showing the words needs no file"
    first = cli(*flags, "first.mp3", "--timings", "times.json")
    assert (first.status, "The ready voice hf_alpha" in first.out, "Hindi" in first.out) == (0, True, True)
    times = json.loads((tmp_path / "times.json").read_text())
    seconds = len(decoded((tmp_path / "first.mp3").read_bytes())[0]) / 24000
    assert times[1]["start"] - times[0]["end"] == pytest.approx(0.3, abs=0.002)
    assert times[1]["end"] == pytest.approx(seconds, abs=0.1)
    kokoro_hub.requests.clear()
    assert cli(*flags, "again.mp3").status == 0
    assert (tmp_path / "again.mp3").read_bytes() == (tmp_path / "first.mp3").read_bytes()
    assert (kokoro_hub.requests, (tmp_path / "data").exists()) == ([], False)


def test_the_class_takes_no_argument_an_address_or_a_folder(kokoro_hub, kokoro):
    places = (), (READY_VOICE,), (f"{READY_VOICE}@main",), (kokoro,)
    first, *others = (Voice.load(*place).speak("මම").samples for place in places)
    assert [np.array_equal(first, other) for other in others] == [True] * 3
    assert Voice.load(speaker="hm_psi").speak("මම").samples.max() < 0.9 * first.max()


def test_a_file_that_cannot_be_had_is_named_with_the_way_around(cli, kokoro_hub):
    speak = "speak", "--text", "මම", "--output", "out.wav"
    style = kokoro_hub.commits[files.REVISION].pop("voices/hf_alpha.bin")
    said = cli(*speak).err
    assert ("/voices/hf_alpha.bin: " in said, "in a folder, and give that as --voice" in said) == (True, True)
    assert kokoro_hub.downloads(files.MODEL) == [], "the small file is tried first"
    kokoro_hub.commits[files.REVISION] |= {"voices/hf_alpha.bin": style, files.MODEL: b"another model"}
    assert "model.onnx: is not the file that was tested" in cli(*speak).err
    kokoro_hub.stop()
    assert "model.onnx: the Hub cannot be reached" in cli(*speak).err


def test_damage_in_either_cache_is_repaired(kokoro_hub, hub_cache):
    wanted = Voice.load().speak("මම").samples
    for path in (*hub_cache.glob("*/blobs/*"), *machine_cache().root.glob("kokoro/*.onnx")):
        flip_bit(path)
    model._model.cache_clear()
    assert np.array_equal(Voice.load().speak("මම").samples, wanted)
    assert len(kokoro_hub.downloads(files.MODEL)) == 2


def test_a_wrong_folder_is_refused(kokoro):
    (kokoro / "voices/zeros.bin").write_bytes(bytes(510 * 1024))
    (kokoro / "voices/pointer.bin").write_text("version https://git-lfs")
    for speaker, cause in (
        ("zeros", "is not a style"),
        ("pointer", "is not a style"),
        ("nobody", "nobody.bin: is not there"),
        ("../onnx/model", "a file in voices/"),
    ):
        with pytest.raises(UserError, match=cause):
            Voice.load(kokoro, speaker=speaker)
    flip_bit(kokoro / files.MODEL)
    with pytest.raises(UserError, match=r"model\.onnx: is damaged"):
        Voice.load(kokoro)


def test_an_option_of_f5_gets_a_message(cli, kokoro_hub, kokoro, voice_folder):
    for flags in (
        ("--cfg", 2),
        ("--steps", 7),
        ("--device", "cuda"),
        ("--precision", "int8"),
        ("--ref-audio", "a.wav", "--ref-text", "මම"),
    ):
        for place in ((), ("--voice", kokoro)):
            said = cli("speak", *place, "--text", "මම", "--output", "out.wav", *flags).err
            assert f"{flags[0]}: is for a fine-tuned F5 voice" in said
    assert (
        "--speaker: is not a choice"
        in cli("speak", "--voice", voice_folder, "--speaker", "a", "--text", "මම", "--show").err
    )


def test_a_model_in_the_data_folder_comes_first(cli, kokoro_hub, trained):
    said = cli("speak", "--data-dir", trained / "data", "--text", "මම", "--steps", 1, "--output", "out.wav")
    assert ("The fine-tune" in said.out, kokoro_hub.requests) == (True, [])


@given(st.text(st.sampled_from([*SINHALA, *" \u200d.,-–()\"'?"]), max_size=30))
def test_any_text_gives_symbols_that_the_model_has(text):
    assert set(symbols_of(text, Lexicon({"ක": " ".join(PHONEMES)}))) <= IDS.keys()


def test_a_long_part_is_cut_and_never_truncated(kokoro, asked, tmp_path):
    (words := tmp_path / "words.tsv").write_text(f"ක\t/{'k u ' * 700}/\n")
    voice = Voice.load(kokoro, lexicon=words)
    for text, symbol, count in (("ඬු" * 900, "ɖ", 900), ("ලිලි " * 400, "l", 800), ("ක", "k", 700)):
        asked.clear()
        samples = voice.speak(text).samples
        assert ("".join(asked).count(symbol), max(map(len, asked)) <= 510) == (count, True)
        assert len(samples) > 0.95 * 600 * len("".join(asked))


def test_a_part_ends_in_a_mark_and_other_scripts_are_left_out(kokoro, asked, log_records):
    voice = Voice.load(kokoro)
    voice.speak("මම\n\nඔබ? මම தமிழ் ගියා")
    assert [part[-1] for part in asked] == [".", "?", "."]
    assert "U+0BA4" in " ".join(log_records)
    assert np.isfinite(voice.speak("්\u200dක ෟ").samples).all()


def test_a_quick_start_has_short_first_parts_and_the_same_words(kokoro, asked):
    voice = Voice.load(kokoro)
    usual, quick = voice.parts(NEWS), voice.parts(NEWS, quick_start=True)
    assert (len(usual), len(quick[0]) <= 18, len(quick[1]) <= 40) == (2, True, True)
    assert " ".join(quick) == " ".join(usual)
    assert len(list(voice.stream(NEWS, quick_start=True))) == len(quick)
    assert asked[0].endswith(","), "its tune must go on"


def test_speed_threads_and_cancelling(kokoro):
    voice = Voice.load(kokoro)
    usual = voice.speak(NEWS).samples
    for speed in (0.25, 2, 4):
        assert len(voice.speak("ලිලි " * 20, speed=speed).samples) == pytest.approx(
            len(voice.speak("ලිලි " * 20).samples) / speed, rel=0.1
        )
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda threads: Voice.load(kokoro, threads=threads).speak(NEWS), (0, 0, 1, 2))
        assert all(np.array_equal(result.samples, usual) for result in results)
    next(stream := voice.stream(NEWS, cancel=(cancel := threading.Event())))
    cancel.set()
    with pytest.raises(CancelledError):
        next(stream)


def test_the_server_lists_the_speakers_that_it_has(kokoro):
    (kokoro / "voices/hf_beta.bin").unlink()
    with serving(app_of([kokoro])) as http:
        listed = http.get("/v1/audio/voices").json()
        assert [voice["id"] for voice in listed["voices"]] == ["hf_alpha", "hm_omega", "hm_psi"]
        answer = http.post("/v1/audio/speech", json={"input": NEWS, "voice": "hm_psi"})
    assert answer.content == b"".join(Voice.load(kokoro, speaker="hm_psi").encode(NEWS, quick_start=True))


def test_the_try_page_offers_it_and_downloads_it_only_to_speak(kokoro_hub, tmp_path):
    with serving(pages_app(Store(tmp_path / "data"))) as http:
        assert "The ready voice" in http.get("/v1/audio/voices").json()["about"]["hf_alpha"]
        assert http.post("/v1/audio/reading", json={"input": "2"}).json()["parts"] == ["දෙක"]
        assert kokoro_hub.requests == []
        assert http.post("/v1/audio/speech", json={"input": "2"}).status_code == 200
        kokoro_hub.stop()
        failed = http.post("/v1/audio/speech", json={"input": "2", "voice": "hm_psi"})
        assert "voices/hm_psi.bin" in failed.json()["error"]["message"]


def test_its_files_are_never_an_output_and_outputs_are_checked_first(cli, kokoro, tmp_path, asked):
    def speak(*flags):
        return cli("speak", "--voice", kokoro, "--text", "මම", "--force", *flags).err

    assert "one of the inputs" in speak("--output", kokoro / "voices/hf_alpha.bin")
    shutil.copy(kokoro / files.MODEL, tmp_path / "a file")
    for wrong in (kokoro / "times.srt", tmp_path / "a file/times.srt"):
        (kokoro / "times.srt").mkdir(exist_ok=True)
        assert "error: " in speak("--output", tmp_path / "out.wav", "--timings", wrong)
    assert (asked, (tmp_path / "out.wav").exists()) == ([], False)
