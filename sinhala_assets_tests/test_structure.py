import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from sinhala_assets_tests.support import ROOT

PACKAGE = ROOT / "sinhala_assets"
# Imports point down this list only.
LAYERS = [
    {"__init__", "__main__", "cli", "definitions", "cluster"},
    {"serve"},
    {"defs"},
    {"demo", "reports"},
    {"evaluate"},
    {"export"},
    {"train"},
    {"convert"},
    {"dataset", "record"},
    {"audit"},
    {"segments"},
    {"transcripts"},
    {"speech"},
    {"listen"},
    {"model"},
    {"audio"},
    {"hub"},
    {"settings", "options"},
    {"store"},
    {"text"},
    {"weights"},
    {"cache"},
    {"records", "sheets", "install"},
    {"files"},
    {"errors", "names", "verdicts"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]).split(".") for alias in node.names)


def test_imports_point_down():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for parts in imports(path):
            if parts[0] == "sinhala_assets":
                assert LEVEL[parts[1]] >= LEVEL[layer], (path, parts)
            assert parts[0] != "dagster" or layer in ("cli", "defs", "settings"), path
            assert parts[0] != "dagster" or not any(part.startswith("_") for part in parts), path


def test_one_statement_assigns_one_thing():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Assign) and {type(node.targets[0]), type(node.value)} == {ast.Tuple}:
                # A swap, or a step from both old values to both new ones, does need a tuple.
                names = {ast.unparse(name) for name in node.targets[0].elts}
                assert names & {ast.unparse(part) for part in ast.walk(node.value)}, (path, node.lineno)


def test_the_benchmarks_import_what_exists():
    for path in (ROOT / "benchmarks").glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sinhala_assets"):
                for alias in node.names:
                    assert getattr(__import__(node.module, fromlist=[alias.name]), alias.name) is not None


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["cluster"]
    declared = {re.match(r"[\w-]+", line)[0] for line in lines}
    modules = {parts[0] for path in PACKAGE.rglob("*.py") for parts in imports(path)}
    providers = packages_distributions() | {"dagster_celery": ["dagster-celery"]}
    for module in modules - sys.stdlib_module_names - {"sinhala_assets"}:
        assert declared & {name.lower().replace("_", "-") for name in providers[module]}, module


@pytest.mark.large
def test_it_is_a_dg_project(tmp_path):
    command = [Path(sys.executable).with_name("dg"), "list", "defs", "--json"]
    environment = os.environ | {"SINHALA_ASSETS_DATA_DIR": str(tmp_path), "DAGSTER_HOME": str(tmp_path)}
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    listed = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert {"ema_checkpoint", "sinhala_corpus"} < {asset["asset_key"] for asset in listed["assets"]}


def test_loading_the_definitions_imports_neither_torch_nor_f5_tts(tmp_path):
    code = "import sys, sinhala_assets as s; s.definitions.defs.get_repository_def(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split())
    assert loaded & {"dagster", "torch", "f5_tts"} == {"dagster"}
    assert not list(tmp_path.iterdir())


def test_a_voice_imports_neither_dagster_nor_the_store():
    code = "import sys; from sinhala_assets import Voice; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dagster", "torch", "sinhala_assets.store"} & set(loaded)


def test_the_docs_name_every_setting_command_and_check(tmp_path):
    from sinhala_assets.cli.arguments import COMMANDS
    from sinhala_assets.defs.project import build_definitions
    from sinhala_assets.settings import Settings

    settings, assets = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "assets.md"))
    assert [
        name for name in [*Settings.model_fields, *COMMANDS] if not re.search(f"[|,] `{name}", settings)
    ] == []
    checks = build_definitions(tmp_path).resolve_asset_graph().asset_check_keys
    assert [key.name for key in checks if f"`{key.name}`" not in assets] == []
