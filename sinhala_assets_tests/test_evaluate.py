import base64
import io
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.evaluate.scores import Heard, Recognisers, Score, character_error_rate, load_recogniser
from sinhala_assets.evaluate.verdict import best_of, verdict_on
from sinhala_assets.model.f5 import f5_module
from sinhala_assets.train.checkpoints import Checkpoint, best_first
from sinhala_assets_tests.support import require_public_hub, speech_like


def test_the_page_plays_each_model_beside_the_real_clip(cli, tuned, monkeypatch):
    assert tuned.train(name="<i>idle", updates=1, learning_rate=1e-12, validation_share=0.4).ok
    flags = "evaluate", "--data-dir", tuned.root, "--name", "default", "--name", "<i>idle", "--steps", 1
    result = cli(*flags, "--json").json
    converted, _, trained, idle = result["models"]
    assert [(model["name"], model["update"]) for model in result["models"]] == [
        (None, 0), ("default", 2), ("default", 4), ("<i>idle", 1),
    ]  # fmt: skip
    assert trained["loss"] < idle["loss"] == pytest.approx(converted["loss"])
    assert trained["shuffled_loss"] != trained["loss"]
    assert (result["clips"], result["sentences"], result["real_cer"], trained["cer"]) == (2, 2, None, None)
    assert "'default' did not hold out 1 of these" in result["notes"][1]

    page = Path(result["page"]).read_text()
    clips = [base64.b64decode(source.partition(",")[2]) for source in re.findall(r'src="([^"]*)', page)]
    assert [soundfile.read(io.BytesIO(clip))[0].any() for clip in clips] == [True] * 10
    assert ("stand-in" in page, "&lt;i&gt;idle" in page, "<i>" in page) == (True, True, False)

    monkeypatch.setattr("sinhala_assets.evaluate.comparison.load_recogniser", lambda _: lambda samples: "")
    heard = cli(*flags, "--asr-model", "deaf/model", "--sentences", 1, "--json").json
    assert (heard["real_cer"], [model["cer"] for model in heard["models"]]) == (1, [1] * 4)


def test_saves_are_compared_and_each_has_the_loss_that_training_gave_it(cli, tuned):
    result = cli("evaluate", "--data-dir", tuned.root, "--update", 2, "--update", 4, "--steps", 1, "--json")
    trained = {entry["update"]: entry.get("validation") for entry in tuned.losses()}
    assert {model["update"]: model["loss"] for model in result.json["models"]} == pytest.approx(
        {update: trained[update] for update in (0, 2, 4)}, abs=1e-5
    )
    assert ("update 4 (best)" in Path(result.json["page"]).read_text(), "--update=4" in result.err) == (
        True,
        True,
    )
    assert result.json["checks"] == [{"asset": "voice_evaluation", "name": "intelligible", "passed": False}]
    assert (result.status, "ignores its text" in result.json["verdict"]) == (0, True)


@pytest.mark.parametrize(
    ("shuffled_loss", "rate", "passed", "words"),
    [
        (1.2, 0.15, True, "about as clear"),
        (1.2, 0.3, True, "somewhat less clear"),
        (1.2, 0.6, False, "far less clear"),
        (1.0, 0.15, False, "ignores its text"),
        (1.2, None, False, "cannot tell"),
    ],
)
def test_the_verdict(shuffled_loss, rate, passed, words):
    verdict = verdict_on(Score("a", 1, 1.0, shuffled_loss, 0, 0, None, rate), rate and 0.1)
    assert (verdict.passed, words in verdict.message) == (passed, True)


def test_the_best_save_is_the_one_that_export_takes():
    scores = [
        Score("a", update, loss, 2, 0, 0, None, rate) for update, loss, rate in ((1, 0.6, 0.1), (2, 0.5, 0.3))
    ]
    checkpoints = [Checkpoint(score.update, Path(), "") for score in scores]
    assert best_of(scores).update == best_first(checkpoints, {1: 0.6, 2: 0.5})[0].update == 2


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
    import torch

    from sinhala_assets.train.batches import Batch
    from sinhala_assets.train.loss import with_other_texts

    def shuffled(*texts):
        batches = [Batch(None, None, torch.tensor(own)) for own in texts]
        return [batch.tokens.tolist() for batch in with_other_texts(batches, torch.tensor([9]))]

    assert shuffled([[1, -1], [1, -1], [2, 2]], [[3]]) == [[[2, 2], [2, 2], [3, -1]], [[2, 2]]]
    assert shuffled([[1], [1]]) == [[[9], [9]]]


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


@pytest.mark.large
def test_a_real_recogniser_on_real_speech():
    require_public_hub()
    clip = Path(str(files("f5_tts") / "infer/examples/basic/basic_ref_en.wav"))
    speech, recogniser = resample(*read_clip(clip)), load_recogniser("openai/whisper-tiny", "en")
    text = ["Some call me nature, others call me mother nature."]
    assert character_error_rate(text, [Recognisers(recogniser).hear(speech, "")]) < 0.1
    assert character_error_rate(text, [Recognisers(recogniser).hear(speech[: len(speech) // 2], "")]) > 0.4
