import base64
import io
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sinhala_assets.audio import read_clip, resample
from sinhala_assets.evaluate.scores import Heard, character_error_rate, hear, load_recogniser
from sinhala_assets.model.f5 import f5_module
from sinhala_assets_tests.support import require_public_hub, speech_like


def test_the_page_plays_each_model_beside_the_real_clip(cli, tuned, monkeypatch):
    assert tuned.train(name="<i>idle", updates=1, learning_rate=1e-12, validation_share=0.4).ok
    flags = "evaluate", "--data-dir", tuned.root, "--name", "default", "--name", "<i>idle", "--steps", 1
    result = cli(*flags, "--json").json
    converted, trained, idle = result["models"]
    assert [(model["name"], model["update"]) for model in result["models"]] == [
        (None, 0), ("default", 4), ("<i>idle", 1),
    ]  # fmt: skip
    assert trained["loss"] < idle["loss"] == pytest.approx(converted["loss"])
    assert trained["shuffled_loss"] != trained["loss"]
    assert (result["clips"], result["sentences"], result["real_cer"], trained["cer"]) == (2, 2, None, None)
    assert "'default' did not hold out 1 of these" in result["notes"][1]

    page = Path(result["page"]).read_text()
    clips = [base64.b64decode(source.partition(",")[2]) for source in re.findall(r'src="([^"]*)', page)]
    assert [soundfile.read(io.BytesIO(clip))[0].any() for clip in clips] == [True] * 8
    assert ("stand-in" in page, "&lt;i&gt;idle" in page, "<i>" in page) == (True, True, False)

    monkeypatch.setattr("sinhala_assets.evaluate.comparison.load_recogniser", lambda _: lambda samples: "")
    heard = cli(*flags, "--asr-model", "deaf/model", "--sentences", 1, "--json").json
    assert (heard["real_cer"], [model["cer"] for model in heard["models"]]) == (1, [1, 1, 1])


def test_evaluate_says_what_is_wrong(cli, tuned, tmp_path):
    def error(*flags):
        result = cli("evaluate", "--data-dir", tuned.root, *flags)
        assert result.status == 1
        return result.err

    assert "no finished fine-tune" in error("--name", "other")
    (tmp_path / "empty").mkdir()
    assert "does not load as a speech recogniser" in error("--asr-model", tmp_path / "empty")
    assert tuned.train(name="all", updates=1, validation_share=0).ok
    assert "holds out no sentence" in error()


def test_shuffling_gives_each_clip_another_text():
    f5_module("model")
    from sinhala_assets.train.loss import with_other_texts

    batches = [{"text": ["a", "a", "b"]}, {"text": ["c"]}]
    assert with_other_texts(batches, "z") == [{"text": ["b", "b", "c"]}, {"text": ["b"]}]
    assert with_other_texts([{"text": ["a", "a"]}], "z") == [{"text": [["z"], ["z"]]}]


def test_silent_and_clipped_output_is_told():
    sound = speech_like(1)
    heard = [Heard(samples, None) for samples in (sound, sound / 100, sound * 0 + 0.5, sound * 20)]
    assert [(one.is_silent, one.is_clipped) for one in heard] == [
        (False, False), (True, False), (True, False), (False, True),
    ]  # fmt: skip


def test_the_error_rate_counts_letters_and_not_their_writing():
    def rate(*transcripts):
        return character_error_rate(["මම පහ", "ඔබට."], [Heard(np.zeros(1), text) for text in transcripts])

    assert (rate("මම, 5!", "ඔබ ට"), rate("මම පහ", "ඔබ"), rate("", "")) == (0, 1 / 7, 1)


def test_a_real_recogniser_on_real_speech():
    require_public_hub()
    clip = Path(str(files("f5_tts") / "infer/examples/basic/basic_ref_en.wav"))
    speech, recogniser = resample(*read_clip(clip)), load_recogniser("openai/whisper-tiny")
    text = ["Some call me nature, others call me mother nature."]
    assert character_error_rate(text, [hear(speech, recogniser)]) < 0.1
    assert character_error_rate(text, [hear(speech[: len(speech) // 2], recogniser)]) > 0.4
