"""`audit`."""

from argparse import Namespace

from sinhala_assets.cli.jobs import changes_of
from sinhala_assets.cli.outcome import execute, summarise
from sinhala_assets.cli.place import data_dir_of
from sinhala_assets.corpus.utterance import read_table
from sinhala_assets.defs.audit import PAGE, AuditManifest
from sinhala_assets.defs.launch import Launch
from sinhala_assets.names import AUDIT
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store


def audit(arguments: Namespace) -> int:
    store = Store(data_dir_of(arguments))
    outcome = execute(arguments, store, [Launch("audit", changes_of(arguments))])
    build = outcome.builds.get(AUDIT)
    return summarise(arguments, store, outcome, [store.command("finetune")], _as_json(build) if build else {})


def _as_json(build: Build) -> dict[str, object]:
    summary, table = build.manifest(AuditManifest).summary, read_table(build.path)
    rows = table[["file", "line", "clip", "reason"]]
    return {
        "rows": summary.rows,
        "kept": summary.kept,
        "hours": summary.hours,
        "speakers": summary.speakers,
        **{status: rows[table["status"] == status].to_dict("records") for status in ("dropped", "flagged")},
        "page": str(build.folder / PAGE),
        "utterances": str(build.path),
    }
