"""Writes the files of corpus_segments, with a page that shows where each long recording was cut."""

from pathlib import Path

from sinhala_assets.errors import short_names
from sinhala_assets.files import write_text
from sinhala_assets.reports.pages import render
from sinhala_assets.segments.build import (
    SEGMENTS_FILE,
    SegmentsManifest,
    Sources,
    summarise_scripts,
    write_segments,
)

PAGE = "segments.html"


def write_segments_build(folder: Path, sources: Sources) -> SegmentsManifest:
    """Cuts the sources, and writes the rows and their page."""
    rows = sources.segments()
    files = {SEGMENTS_FILE: write_segments(folder / SEGMENTS_FILE, rows)}
    scripts = summarise_scripts(rows, sources.lookup.scripts)
    manifest = SegmentsManifest(
        SEGMENTS_FILE, files, len(rows), sum(bool(row.audio) for row in rows), scripts
    )
    page = render(PAGE, manifest=manifest, rows=rows, files=short_names(sources.lookup.files))
    files[PAGE] = write_text(folder / PAGE, page)
    return manifest
