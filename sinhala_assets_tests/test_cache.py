"""The cache holds only what can be computed again, and one command clears it."""

import json

import numpy as np
import pytest

from sinhala_assets import Voice
from sinhala_assets.cache import Cache, machine_cache
from sinhala_assets.store import Store
from sinhala_assets.store.migration import migrate
from sinhala_assets_tests.recordings import TEXTS, write
from sinhala_assets_tests.support import speech_like, write_clip


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_clearing_loses_only_time(cli, project, top, kokoro_hub, hub_cache):
    write_clip(top / "talk.mp3", np.concatenate([speech_like(1.6, seed) for seed in range(3)]))
    labels = write(top / "talk.txt", *(f"{2 * n:f}\t{2 * n + 2:f}\t{TEXTS[n]}" for n in range(3)))
    place = "--data-dir", project.root
    first = cli("audit", *place, "--corpus", labels, "--json").json
    Voice.load().speak("මම")
    listed = cli("cache", *place).out
    assert all(f"  {kind} " in listed for kind in ("audio", "measurements", "kokoro"))
    kept = contents(hub_cache) | contents(project.root / "builds") | contents(top)

    with project.store.runs.alive("a run"):
        assert "is in use by a run" in cli("cache", *place, "--clear").err
    assert cli("cache", *place, "--clear").status == 0
    assert (project.store.cache.sizes(), machine_cache().sizes()) == ({}, {})
    assert {path: path.read_bytes() for path in kept} == kept
    assert project.materialize("corpus_audit").built == []
    again = cli("audit", *place, "--json").json
    assert (again["kept"], again["utterances"]) == (3, first["utterances"])
    assert "audio" in project.store.cache.sizes()


def test_an_interruption_loses_no_item(tmp_path):
    def squares(numbers):
        for number in numbers:
            computed.append(number)
            if computed == [1, 2]:
                raise KeyboardInterrupt
            yield number**2

    cache, computed, items = Cache(tmp_path), [], {"a": 1, "b": 2, "c": 3}
    with pytest.raises(KeyboardInterrupt):
        cache.remembered_each("squares", 1, int, items, squares)
    assert cache.remembered_each("squares", 1, int, items, squares) == {"a": 1, "b": 4, "c": 9}
    assert computed == [1, 2, 2, 3]


def test_released_caches_move_into_it(tmp_path):
    from sinhala_assets.files import sha256_json

    store = Store(tmp_path)
    cut = f"corpus/cuts/{sha256_json(['a recording'])[:32]}.json"
    encoder = f"encoders/{sha256_json('openai/whisper-tiny')[:16]}-0123.safetensors"
    learnt = ("corpus/cuts/talk.scores", "corpus/cuts/mel.heads")
    for name in (
        cut,
        encoder,
        *learnt,
        "decoded/a.flac",
        "memos/a.json",
        "corpus/held_out.json",
        "review/takes/a",
    ):
        (store.state / name).parent.mkdir(parents=True, exist_ok=True)
        (store.state / name).write_text(json.dumps(name))
    migrate(store)
    assert store.cache.read("cuts", ["a recording"], str) == cut
    assert len(store.cache.files("encoders", "openai/whisper-tiny")) == 1
    assert store.cache.path("scores", "talk").exists()
    assert store.cache.path("cuts", "mel", ".heads").exists()
    outside = [
        str(path.relative_to(store.state)) for path in contents(store.state) if "cache" not in path.parts
    ]
    assert sorted(outside) == ["corpus/held_out.json", "review/takes/a"]
    assert (store.cache.root / "audio/a.flac").exists()
