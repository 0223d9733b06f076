"""The audit and the dataset, as commands and assets."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.settings import load_settings
from sinhala_assets_tests.support import PROGRAM, speech_like, write_clip


def record(folder, count, first=0):
    """Lines for clips whose lengths follow their texts."""
    lines = []
    for n in range(first, first + count):
        rng = np.random.default_rng(n)
        text = " ".join("".join(rng.choice([*"කගටතනපමයරලවස"], 4)) for _ in range(rng.integers(3, 10)))
        samples = speech_like((len(text) + 4) / 16, n, rate=16000, edges=0.5) * rng.uniform(0.2, 2)
        write_clip(folder / f"c{n}.wav", np.stack([samples] * 2, axis=1), 16000)
        lines.append(f"c{n}|{text}")
    return lines


def test_the_command_needs_no_weights_no_token_and_no_f5_tts(tmp_path):
    lines = record(tmp_path / "corpus/wavs", 12)
    lines[0] += " 5"
    (tmp_path / "corpus/list.txt").write_text("\n".join([*lines, "<b>gone|<script>මම"]), encoding="utf-8")
    code = "import sys; from sinhala_assets.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [PROGRAM[0], "-c", code, "audit", "--corpus", "corpus", "--json"]
    document, loaded = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert not {"torch", "f5_tts", "huggingface_hub"} & set(loaded.split())
    result = json.loads(document)
    assert (result["ok"], result["rows"], result["kept"], list(result["speakers"])) == (
        True,
        13,
        12,
        ["unknown"],
    )
    assert result["listener"] is None
    assert result["dropped"] == [
        {"file": str(tmp_path / "corpus/list.txt"), "line": 13, "clip": "<b>gone", "reason": "missing"}
    ]
    assert [(row["line"], row["reason"][:16]) for row in result["flagged"]] == [(1, "numbers expanded")]
    table = pd.read_parquet(result["utterances"])
    assert (table["spoken"][0][-3:], table["clip"][1]) == (" පහ", str(tmp_path / "corpus/wavs/c1.wav"))
    assert table["duration"].sum() / 3600 == pytest.approx(result["hours"])
    page = Path(result["page"]).read_text()
    assert ("&lt;script&gt;මම" in page, "<script" in page, "Too little for a voice" in page) == (
        True,
        False,
        True,
    )
    assert {source[:15] for source in re.findall(r'src="([^"]*)', page)} == {"data:audio/mpeg"}


def test_texts_out_of_step_block_training(cli, project, tmp_path):
    lines = record(tmp_path / "wavs", 24)
    project.with_corpus(*lines)
    project.set(audio=str(tmp_path / "wavs"))
    doubts = project.run(job="audit").failed
    assert list(doubts) == ["sinhala_listener.learnt_the_speech", "corpus_audit.text_matches_audio"]
    assert all(message.startswith("cannot tell") for message in doubts.values())
    project.with_corpus(*lines[2:])
    unnamed = project.run(job="audit").assets["corpus_segments"]["recordings with no row"]
    assert unnamed.endswith(": 2 (c0.wav, c1.wav)")
    project.with_corpus(*lines, "c99|")
    assert "corpus.txt line 25" in project.run(job="audit").assets["corpus_segments"]["lines left out"]

    project.with_corpus(*(f"c{n}|{line.partition('|')[2]}" for n, line in enumerate(lines[1:])))
    assert (
        "the corpus and clips changed" in project.check("corpus_audit", "audio_quality").failed.popitem()[1]
    )
    refused = cli("finetune", "--data-dir", project.root, "--updates", 1)
    assert (refused.status, project.store.builds("indicf5_snapshot")) == (1, [])
    assert re.search(r"corpus.txt line [1-3] .* \(offset -1\).* set --trust-pairing", refused.err)
    assert load_settings(project.root).updates == 5000
    assert "has not passed its checks" in project.materialize("training_dataset").error
    overruled = project.run(job="audit", settings={"trust_pairing": True})
    assert overruled.ok
    assert "Going on" in overruled.failed["corpus_audit.text_matches_audio"]
    assert "too fast" in overruled.failed["corpus_audit.audio_quality"]


def test_the_dataset_is_prepared_from_the_audit(project, tmp_path):
    def dataset(**settings):
        run = project.dataset(**settings)
        assert run.ok, run.error
        folder = Path(run.assets["training_dataset"]["path"]).parent
        return read_split(folder), read_split(folder / "validation")

    lines = record(tmp_path / "wavs", 10)
    before = {path: path.read_bytes() for path in (tmp_path / "wavs").iterdir()}
    project.with_corpus(lines[0] + " 5ක්", *lines[1:])
    (mine := tmp_path / "mine.txt").write_text("exclude c9\n")
    project.set(audio=str(tmp_path / "wavs"), clip_list=str(mine), validation_share=0.2, write_pt=False)
    project.run()
    training, held_out = dataset()
    assert (len(training), len(held_out), sum(e.text.endswith(" පහක්") for e in training + held_out)) == (
        7,
        2,
        1,
    )
    for clip, text, duration in training:
        samples, rate = soundfile.read(clip)
        assert (rate, samples.ndim, len(samples) / rate) == (24000, 1, duration)
        assert duration == pytest.approx((len(text.removesuffix(" පහක්")) + 4) / 16 + 0.2, abs=0.05)
        assert samples[2400:-2400].std() == pytest.approx(0.1, rel=0.1)
    assert project.stale() == []

    # Another reading of a held-out sentence is held out too, and nothing else moves.
    write_clip(tmp_path / "wavs/again.wav", speech_like(held_out[0].duration, seed=99))
    assert isinstance(project.sensor(), str)
    assert project.stale() == ["corpus_segments"]
    project.with_corpus(
        lines[0] + " 5ක්", *lines[1:], *record(tmp_path / "wavs", 12, 10), f"again|{held_out[0].text}!"
    )
    training, now = dataset(resample=False, trim_silence=False, even_level=False)
    assert (len(training), [e.text for e in now]) == (
        19,
        [e.text for e in held_out] + [held_out[0].text + "!"],
    )
    assert np.array_equal(soundfile.read(training[-1].clip)[0], soundfile.read(tmp_path / "wavs/c21.wav")[0])
    assert {path: path.read_bytes() for path in before} == before
