import json
import re
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError, Voice
from sinhala_assets.speech.f5.sampler import Sampler
from sinhala_assets.speech.joins import join
from sinhala_assets.text.parts import cut_into_parts
from sinhala_assets_tests.project import Project
from sinhala_assets_tests.support import PROGRAM, SENTENCES, edit_tensors, flip_bit, speech_like, write_clip

NAME = "my <b>|voice"


@pytest.fixture
def folder(voice_folder):
    return voice_folder


@pytest.fixture
def copy(trained, tmp_path, pristine_stand_in):
    shutil.copytree(
        trained / "data", tmp_path / "data", symlinks=True, ignore=shutil.ignore_patterns("dagster")
    )
    project = Project(tmp_path / "data", pristine_stand_in, trained / "data/dagster")
    yield project
    project.instance.dispose()


def seconds(voice, text, **options):
    samples, rate = voice.speak(text, steps=1, **options)
    return len(samples) / rate


def test_the_length_follows_the_words_alone(folder, tmp_path, log_records):
    def voice(text=SENTENCES[0], silence=0.0, noise=0.0, rate=24000):
        gap = np.zeros(int(silence * rate))
        samples = np.concatenate([gap, speech_like(2, rate=rate, edges=0), gap])
        samples += noise * np.random.default_rng(0).standard_normal(len(samples))
        return Voice.load(folder, ref_audio=write_clip(tmp_path / "ref.wav", samples, rate), ref_text=text)

    plain, text = voice(), SENTENCES[1]
    usual = seconds(plain, text)
    assert 1.7 < usual < 2.3
    for other in (voice(silence=3), voice(silence=9, noise=0.003), voice(rate=44101)):
        assert seconds(other, text) == pytest.approx(usual, rel=0.03)
    assert 0.8 < seconds(plain, "ඔව්") == seconds(plain, "ඔව්.") < 1
    assert seconds(plain, text, speed=2) == pytest.approx(usual / 2, rel=0.03)
    assert [line for line in log_records if "reference" in line or "right text" in line] == []
    assert seconds(voice("Sri Lanka is a fine land"), text) == pytest.approx(usual, rel=0.15)
    assert seconds(voice("ඔව්"), text) == pytest.approx(usual, rel=0.15)
    assert [line for line in log_records if "not in Sinhala script" in line]
    assert [line for line in log_records if "Is it the right text?" in line]


@given(st.lists(st.sampled_from(["ශ්‍රී", "ක", " ", ", ", "ලංකාව"]), max_size=80), st.integers(8, 60))
def test_parts_fit_and_lose_nothing(pieces, most):
    text = " ".join("".join(["ක", *pieces]).split())
    parts = [part.text for part in cut_into_parts(text, 0, most)]
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
    assert all(0 < len(part) <= most and not re.match("[\u0d82\u0dca-\u0ddf\u200d]", part) for part in parts)
    assert len(text) > most or parts == [text]
    quick = [part.text for part in cut_into_parts(text, 0, most, 6)]
    assert "".join(quick).replace(" ", "") == text.replace(" ", "")
    assert all(0 < len(part) <= most for part in quick)


def test_parts_are_cross_faded_and_sentences_have_pauses():
    second = np.ones(24000, np.float32)
    faded = np.concatenate(list(join([second, -second], [0, 0], 0.15)))
    assert (len(faded), np.abs(np.diff(faded)).max() < 0.001) == (48000 - 3600, True)
    paused = np.concatenate(list(join([second, second, second[:1], second[:9]], [0, 0.5, 0, 0.5], 0.15)))
    assert np.count_nonzero(paused[:48000] == 0) == pytest.approx(12000, abs=3)
    assert np.abs(np.diff(paused[:48000])).max() < 0.01


def test_the_folder_is_fit_to_hand_over(trained, folder):
    from huggingface_hub import ModelCard

    assert sorted(path.name for path in (trained / "exported").iterdir() if not path.is_symlink()) == [
        "README.md", "architecture.yaml", "lexicon.tsv", "manifest.json", "model.safetensors",
        "reference.txt", "reference.wav", "vocab.txt", "vocoder.safetensors",
    ]  # fmt: skip
    for path in folder.iterdir():
        assert not re.search(f"{trained.parent}|private note".encode(), path.read_bytes()), path
    manifest, card = json.loads((folder / "manifest.json").read_text()), ModelCard.load(folder / "README.md")
    assert (manifest["format_version"], manifest["stand_in"], manifest["training"]["clips"]) == (1, True, 4)
    assert (card.data.language, card.data.base_model, "<b>" in card.text) == ("si", None, False)
    for fact in ("stand-in for IndicF5", "CC-BY-NC", "4 clips", f"{manifest['training']['loss']:.4f}"):
        assert fact in card.text
    assert (folder / "reference.txt").read_text() == SENTENCES[1] + "\n", "the clip with the least noise"


def test_the_cards_code_runs(folder, monkeypatch):
    monkeypatch.chdir(folder)
    ours, theirs = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)
    exec(ours, found := {})
    exec(theirs, {})
    assert (found["rate"], found["samples"].any(), soundfile.read("out.wav")[0].any()) == (24000, True, True)


def test_speak_needs_only_the_folder(folder, tmp_path):
    code = "import sys; from sinhala_assets.cli import main; print(main(sys.argv[1:]), *sys.modules)"
    arguments = "speak", "--voice", folder, "--text", "TV 2ක් ඇත. ඔව්", "--show"
    said, second, loaded = subprocess.check_output(
        [PROGRAM[0], "-c", code, *arguments], cwd=tmp_path, text=True
    ).splitlines()
    assert (said, second, loaded[0]) == ("රූපවාහිනිය දෙකක් ඇත.", "ඔව්", "0")
    assert not {"dagster", "torch"} & set(loaded.split())
    assert list(tmp_path.iterdir()) == [folder]


def test_the_command_is_the_class(cli, folder, tmp_path, trained):
    def speak(text, *flags, source=("--voice", folder)):
        result = cli("speak", *source, "--text", text, "--output", tmp_path / "out.wav", "--steps", 2, *flags)
        assert (result.status, "no voice" in result.out + result.err) == (0, True)
        return result.err, soundfile.read(tmp_path / "out.wav")[0]

    wanted = np.clip(Voice.load(folder).speak("ආවා පහක්", steps=2).samples, -1, 1)
    assert np.abs(speak("අ\u0dcfවා 5ක්")[1] - wanted).max() < 1e-4
    assert np.abs(speak("ආවා 5ක්", source=("--data-dir", trained / "data"))[1] - wanted).max() < 0.01
    for flags in (("--cfg", 0), ("--seed", 1)):
        assert np.abs(speak("ආවා 5ක්", *flags)[1] - wanted).max() > 1e-3
    warnings = speak("වසර 2026 € Google", "--as-written")[0]
    assert [word for word in ("(2026, Google)", "U+20AC") if word not in warnings] == []


def test_a_file_a_line_from_one_load(cli, folder, tmp_path, monkeypatch):
    loads = []
    monkeypatch.setattr(
        "sinhala_assets.speech.f5.synthesizer.Sampler", lambda *a: loads.append(a) or Sampler(*a)
    )
    (text := tmp_path / "text.txt").write_text("මම\n\nඔබ. අපි\n", encoding="utf-16", newline="\r\n")
    flags = "speak", "--voice", folder, "--steps", 1, "--output"
    assert cli(*flags, tmp_path / "lines", "--text-file", text, "--each-line").status == 0
    assert (len(loads), sorted(path.name for path in (tmp_path / "lines").iterdir())) == (
        1,
        ["0001.wav", "0003.wav"],
    )
    assert "is there already" in cli(*flags, tmp_path / "lines", "--text", "ඔබ", "--each-line").err
    unspeakable = cli(*flags, tmp_path / "more", "--text", "මම\n你好", "--each-line")
    assert "line 2 of the text: is empty, or has no words" in unspeakable.err
    cli(*flags, tmp_path / "one.wav", "--text", "ඔබ. අපි")
    assert (tmp_path / "one.wav").read_bytes() == (tmp_path / "lines/0003.wav").read_bytes()
    assert "Speaking part 3 of 3" in cli(*flags, tmp_path / "all.wav", "--text-file", text).err
    for taken in (text, folder / "reference.wav"):
        assert "one of the inputs" in cli(*flags, taken, "--text-file", text).err
    assert "--speed: is nan" in cli(*flags, tmp_path / "no.wav", "--text", "මම", "--speed", "nan").err
    assert "has no words" in cli(*flags, tmp_path / "no.wav", "--text", " ... ").err
    assert not list(tmp_path.glob("*no.wav*"))


def test_a_damaged_or_newer_voice_is_refused(folder, tmp_path):
    with pytest.raises(UserError, match="not the folder of a voice"):
        Voice.load(tmp_path)
    flip_bit(folder / "model.safetensors")
    with pytest.raises(UserError, match=r"model\.safetensors: is not the file that was exported"):
        Voice.load(folder)
    (folder / "manifest.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="Upgrade"):
        Voice.load(folder)


def test_an_export_overwrites_nothing_of_the_users(cli, copy, folder, tmp_path):
    clip = write_clip(tmp_path / "own.flac", speech_like(1))
    export = "export", "--data-dir", copy.root, "--output"
    (folder / "notes.txt").write_text("mine")
    result = cli(*export, folder, "--ref-audio", clip, "--ref-text", "මම 5 වරක්", "--json")
    assert result.json["checks"] == [{"asset": "sinhala_voice", "name": "speaks_alone", "passed": True}]
    assert [(folder / name).read_text() for name in ("reference.txt", "notes.txt")] == ["මම පහ වරක්\n", "mine"]
    (folder / "lexicon.tsv").write_text("PC\tපීසී\n", encoding="utf-8")
    assert "were edited: lexicon.tsv" in cli(*export, folder).err
    assert Voice.load(folder).parts("PC") == ["පීසී"]
    assert "no export wrote" in cli(*export, tmp_path).err


def test_speaks_alone_can_fail(copy, tmp_path):
    made = Path(copy.run(job="export").assets["sinhala_voice"]["folder"])
    (made / "vocoder.safetensors").rename(tmp_path / "vocoder.safetensors")
    (made / "vocoder.safetensors").symlink_to(tmp_path / "vocoder.safetensors")
    assert "is a link" in copy.check("sinhala_voice", "speaks_alone").failed["sinhala_voice.speaks_alone"]
    edit_tensors(tmp_path / "vocoder.safetensors", lambda tensors: tensors["head.out.bias"].fill(-99))
    config = {"vocoder": str(tmp_path / "vocoder.safetensors"), "output": str(tmp_path / "out")}
    run = copy.run(job="export", config={"ops": {"sinhala_voice": {"config": config}}})
    assert ("gives silence" in run.failed["sinhala_voice.speaks_alone"], (tmp_path / "out").exists()) == (
        True,
        False,
    )


def test_no_fine_tune_is_passed_over_in_silence(cli, copy):
    def speak(*flags):
        return cli("speak", "--data-dir", copy.root, "--text", "මම", "--show", *flags)

    (copy.root / "finetunes/failed/trainer").mkdir(parents=True)
    copy.set(name="failed")
    said = speak().err
    assert f"Speaking with the fine-tune '{NAME}' at update 1" in said
    assert "'failed' is not finished" in said
    assert "no finished fine-tune" in speak("--name", "failed").err
    shutil.rmtree(copy.root / "finetunes" / NAME)
    said = speak().err
    assert ("Speaking with the converted model" in said, "'failed' is not finished" in said) == (True, True)


def test_speak_says_what_is_wrong(cli, trained, tmp_path):
    def speak(reference, *flags, data=trained / "data"):
        files = "--data-dir", data, "--ref-audio", reference, "--output", tmp_path / "out.wav"
        result = cli("speak", *files, "--text", "මම", "--ref-text", "ඔබ", *flags)
        assert result.status == 1
        return result.err

    good = write_clip(tmp_path / "good.wav", speech_like(0.5))
    assert "no checkpoint yet" in speak(good, "--model", "converted", data=tmp_path)
    assert "long.wav: outside 0.3-15 s" in speak(write_clip(tmp_path / "long.wav", speech_like(16)))
    assert "carries no Vocos" in speak(good, "--vocoder", trained / "data/current")
    assert "one of the inputs" in speak(good, "--output", good)


def test_the_saved_lexicon_is_applied_once_and_named_when_gone(cli, tuned, tmp_path):
    (words := tmp_path / "words.tsv").write_text("ලංකා\tසිරි ලංකා\n", encoding="utf-8")
    place, clip = ("--data-dir", tuned.root), write_clip(tmp_path / "ref.wav", speech_like(1))
    reference = "--ref-audio", clip, "--ref-text", "අපේ ලංකා"
    assert cli("export", *place, "--output", tmp_path / "voice", "--lexicon", words, *reference).status == 0
    assert Voice.load(tmp_path / "voice").synthesizer.reference.text == "අපේ සිරි ලංකා"
    words.unlink()
    speak = "speak", *place, "--text", "ලංකා", "--show"
    assert "--lexicon, given now or saved in settings.toml" in cli(*speak).err
    assert cli(*speak, "--lexicon", "").out == "ලංකා\n"


def test_speak_replaces_only_its_own_output(cli, folder, tmp_path):
    def speak(output, *flags):
        return cli("speak", "--voice", folder, "--text", "මම", "--steps", 1, "--output", output, *flags)

    own, recording = tmp_path / "out.wav", write_clip(tmp_path / "0001.wav", speech_like(1))
    assert [speak(own, "--seed", seed).status for seed in (1, 2)] == [0, 0]
    with wave.open(str(own)) as stored:
        assert stored.getnframes() == len(soundfile.read(own)[0]) > 0
    speak(edited := tmp_path / "edited.wav")
    flip_bit(edited, 1000)
    (notes := tmp_path / "notes.txt").write_text("mine")
    for path in (recording, edited, notes):
        before = path.read_bytes()
        assert ("add --force" in speak(path).err, path.read_bytes()) == (True, before)
        assert (speak(path, "--force").status, speak(path).status) == (0, 0)
    assert "one of the inputs" in speak(folder / "reference.wav", "--force").err


def test_guessed_readings_are_shown_and_can_be_corrected(cli, folder, tmp_path, monkeypatch):
    show, guesses = (
        ("speak", "--voice", folder, "--show", "--text", "Meta 😀 TV 漢 බලන්න"),
        tmp_path / "guesses.tsv",
    )
    result = cli(*show, "--guesses", guesses)
    assert (result.out, guesses.read_text()) == ("මීටා රූපවාහිනිය බලන්න\n", "word\treading\nMeta\tමීටා\n")
    assert [said for said in ("Meta as මීටා", "U+1F600", "U+6F22") if said not in result.err] == []
    guesses.write_text("word\treading\nMeta\tමෙටා\n")
    assert "is there already" in cli(*show, "--guesses", guesses).err
    assert cli(*show, "--lexicon", guesses).out == "මෙටා රූපවාහිනිය බලන්න\n"
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert cli(*show).out.startswith("\x1b[4mමීටා\x1b[24m රූ")


@pytest.mark.parametrize("text", ["uu wo f.or hkjd", "මම යනවා. Y%S ,xldj ,iaik rgla"])
def test_a_legacy_font_is_refused(folder, text):
    with pytest.raises(UserError, match="legacy FM font"):
        Voice.load(folder).speak(text)
