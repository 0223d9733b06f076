"""The data folder: builds, their records, the `current` link, retention and the marks of runs."""

from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import DEMO_LOCK, FINETUNE_RECORD, Store
from sinhala_assets.store.schema import (
    BuildPlan,
    Doubt,
    FinetuneManifest,
    FinetuneRecord,
    HubFile,
    LocalFile,
    Origin,
    SnapshotManifest,
    Verdict,
)

__all__ = [
    "DEMO_LOCK", "FINETUNE_RECORD", "Build", "BuildPlan", "Doubt", "FinetuneManifest", "FinetuneRecord",
    "HubFile", "LocalFile", "Origin", "SnapshotManifest", "Store", "Verdict",
]  # fmt: skip
