"""The settings that belong to a fine-tune, so that training another one does not change how it resumes."""

from collections.abc import Mapping
from typing import Any

from sinhala_assets.records import find_record
from sinhala_assets.settings import CorpusSettings, load_settings, validated
from sinhala_assets.store import FINETUNE_RECORD, Store
from sinhala_assets.train.finetune import finetune_named

_CORPUS = {"corpus", "corpus_settings", "trust_pairing", *CorpusSettings.model_fields}
_TRAINING = {
    "updates", "learning_rate", "batch_frames", "accumulate", "precision", "checkpoint_activations",
    "adam_8bit", "save_every", "keep_saves", "seed", "validation_share", "resample", "trim_silence",
    "even_level",
}  # fmt: skip
OWN_SETTINGS = {"speaker", *_CORPUS, *_TRAINING}


def own_settings(store: Store, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the recorded settings of the fine-tune that a run names, to lay over settings.toml.

    The first of these holds: the run's changes, an edit of settings.toml since the last training, the
    fine-tune's record, and settings.toml. An edit never changes the speakers.
    """
    saved = load_settings(store.root).model_dump()
    finetune = finetune_named(store, changes.get("name", saved["name"]))
    record = finetune.record()
    if not record:
        return {}
    last = find_record(store.last_trained, dict) or {}
    edited = {key for key in _CORPUS | _TRAINING if saved[key] != last.get(key, saved[key])}
    # The corpus and what describes it change together.
    edited |= _CORPUS if edited & _CORPUS else set()
    own = {key: value for key, value in record.settings.items() if key not in edited}
    if "corpus" in own:
        for path in saved["corpus_settings"].keys() - set(own["corpus"]):
            own["corpus_settings"][path] = saved["corpus_settings"][path]
    return validated(own, store.root, finetune.folder / FINETUNE_RECORD)
