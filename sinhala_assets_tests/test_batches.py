"""Several batches of recordings, whose clips have the same names."""

import tomllib
from pathlib import Path

import pandas as pd
import pytest

from sinhala_assets_tests.support import SENTENCES, speech_like, write_clip


def batch(transcript, clips, word, count=3, form="{id}|{text}"):
    """Returns each row's text with its clip."""
    rows = {f"{SENTENCES[n]} {word}": clips / f"000{n}.wav" for n in range(count)}
    for n, (text, clip) in enumerate(rows.items()):
        write_clip(clip, speech_like(len(text) / 12, seed=n + 10 * len(word)))
    transcript.parent.mkdir(parents=True, exist_ok=True)
    lines = (form.format(id=clip.stem, text=text) + "\n" for text, clip in rows.items())
    transcript.write_text("".join(lines), encoding="utf-8")
    return rows


@pytest.fixture
def audit(cli, project):
    def run(*flags):
        result = cli("audit", "--data-dir", project.root, "--json", *flags)
        if result.status:
            return result.err
        table = pd.read_parquet(result.json["utterances"])
        return {row.text: Path(row.clip) for row in table.itertuples() if row.status != "dropped"}

    return run


def test_the_settings_of_a_corpus_do_not_outlive_it(audit, project, tmp_path):
    first, second = tmp_path / "one/metadata.csv", tmp_path / "two/metadata.csv"
    one = batch(first, tmp_path / "elsewhere", "එක", form="{id}\tකෙටි\t{text}")
    two = batch(second, tmp_path / "two/wavs", "දෙකයි")
    described = "--audio", tmp_path / "elsewhere", "--layout", "tab", "--text-column", 3, "--clip-column", 1
    assert audit("--corpus", first, *described, "--trust-pairing") == one
    assert audit("--corpus", second) == two
    saved = tomllib.loads((project.root / "settings.toml").read_text())
    assert [saved[key] for key in ("audio", "layout", "text_column", "trust_pairing")] == [
        "",
        "auto",
        "",
        False,
    ]
    assert audit("--corpus", first, second) == audit() == one | two
    assert audit("--corpus", first) == one

    moved = (tmp_path / "elsewhere").rename(tmp_path / "moved")
    assert set(audit("--audio", moved).values()) == {moved / clip.name for clip in one.values()}


def test_each_batch_has_its_own_audio_folder(audit, tmp_path):
    first, second = tmp_path / "texts/one.csv", tmp_path / "texts/two.csv"
    one, two = batch(first, tmp_path / "a", "එක"), batch(second, tmp_path / "b", "දෙකයි")
    both = "--corpus", first, second
    assert "two.csv: gives other texts to 3 of the clips of" in audit(*both, "--audio", tmp_path / "a")
    assert "has 3 folders" in audit(*both, "--audio", "a", "b", "c")
    assert audit("--corpus", first, "--audio", tmp_path / "a") == one
    assert "two.csv: has no clip for any row" in audit(*both)
    for flags in [("--audio", tmp_path / "b")] * 2 + [("--audio", tmp_path / "a", tmp_path / "b"), ()]:
        assert audit(*both, *flags) == one | two


@pytest.mark.parametrize("first", ["root/one", "root"])
@pytest.mark.parametrize("named", ["files", "folder", "audio"])
def test_each_transcript_finds_its_own_clips(audit, tmp_path, first, named):
    folders = tmp_path / first, tmp_path / "root/two"
    one, two = (
        batch(f / "metadata.csv", f / "wavs", w, 4) for f, w in zip(folders, ("එක", "දෙකයි"), strict=True)
    )
    # A clip that is missing is not taken from the other batch.
    one.pop(f"{SENTENCES[0]} එක").unlink()
    two.pop(f"{SENTENCES[1]} දෙකයි").unlink()
    files = [folder / "metadata.csv" for folder in folders]
    flags = {"files": files, "folder": [tmp_path / "root"], "audio": [*files, "--audio", tmp_path / "root"]}
    assert audit("--corpus", *flags[named]) == one | two


def test_the_clip_list_follows_its_batch(audit, tmp_path):
    first, second = tmp_path / "one/metadata.csv", tmp_path / "two/metadata.csv"
    one, two = batch(first, first.parent / "wavs", "එක"), batch(second, second.parent / "wavs", "දෙකයි")
    (mine := tmp_path / "mine.txt").write_text("# checked\nexclude 0001 a cough\n")
    del one[f"{SENTENCES[1]} එක"]
    assert audit("--corpus", first, "--clip-list", mine) == one
    for corpus in ([second], [first, second]):
        assert "line 2 names 0001, which 2 clips share" in audit("--corpus", *corpus)
    mine.write_text("exclude one/wavs/0001\n")
    assert (audit("--corpus", second), audit("--corpus", first, second)) == (two, one | two)
