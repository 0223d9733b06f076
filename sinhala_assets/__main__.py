from sinhala_assets.cli import program

raise SystemExit(program())
