"""The jobs."""

import dagster as dg

from sinhala_assets.names import AUDITING, CONVERSION, DATASET, EVALUATION, FINETUNED, TO_CHECKPOINT, VOICE

convert_indicf5 = dg.define_asset_job(
    "convert_indicf5",
    list(CONVERSION),
    description="From IndicF5 to a checked Sinhala checkpoint and its q4nx form. Reuses what it can.",
)
JOBS = [
    convert_indicf5,
    dg.define_asset_job(
        "audit",
        list(AUDITING),
        description="Cuts, measures, hears and judges the recordings. It needs no IndicF5 and no token.",
    ),
    dg.define_asset_job(
        "dataset",
        [*AUDITING, DATASET],
        description="Audits, and prepares the kept clips for any trainer. It needs no IndicF5 and no token.",
    ),
    dg.define_asset_job(
        "finetune",
        [*AUDITING, *TO_CHECKPOINT, DATASET, FINETUNED],
        description="Audits, converts, builds the dataset and fine-tunes. Nothing starts this automatically.",
    ),
    dg.define_asset_job(
        "evaluate",
        [EVALUATION],
        description="Measures fine-tunes on held-out sentences, with a page to listen.",
    ),
    dg.define_asset_job(
        "export", [VOICE], description="Makes a fine-tune into one folder that speaks on its own."
    ),
]
