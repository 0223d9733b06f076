"""`audit`: measures and judges the recordings."""

from argparse import Namespace

from sinhala_assets.audit.summary import AuditManifest
from sinhala_assets.audit.table import read_table
from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.cli.jobs import execute, print_summary
from sinhala_assets.defs.runtime.launch import Launch
from sinhala_assets.names import AUDIT
from sinhala_assets.reports.audit_page import PAGE
from sinhala_assets.store import Build


def main(arguments: Namespace) -> int:
    """Runs the job audit, and prints its summary."""
    store = open_store(arguments)
    outcome = execute(arguments, store, Launch("audit", changes_of(arguments)))
    build = outcome.builds.get(AUDIT)
    return print_summary(arguments, outcome, store.command("finetune"), _as_json(build) if build else {})


def _as_json(build: Build) -> dict[str, object]:
    manifest = build.manifest(AuditManifest)
    table = read_table(build.path)
    summary = manifest.summary
    listener = manifest.listener
    rows = table[["file", "line", "clip", "reason"]]
    return {
        "rows": summary.rows,
        "kept": summary.kept,
        "hours": summary.hours,
        "speakers": summary.speakers,
        **{status: rows[table["status"] == status].to_dict("records") for status in ("dropped", "flagged")},
        "listener": None
        if listener.error_rate is None
        else {"features": listener.features, "error_rate": listener.error_rate},
        "page": str(build.folder / PAGE),
        "utterances": str(build.path),
    }
