import ast
import subprocess
import sys

from sinhala_assets_tests.support import ROOT

PACKAGE = ROOT / "sinhala_assets"
# Imports point down this list only.
ROOMS = [
    {"__init__", "__main__", "cli", "definitions", "cluster"},
    {"defs"},
    {"pipeline"},
    {"settings"},
    {"f5"},
    {"hub", "store"},
    {"text"},
    {"weights"},
    {"files"},
    {"errors"},
]
LEVEL = {room: level for level, rooms in enumerate(ROOMS) for room in rooms}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]).split(".") for alias in node.names)


def test_imports_point_down_and_dagster_stays_in_its_room():
    for path in PACKAGE.rglob("*.py"):
        room = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for parts in imports(path):
            if parts[0] == "sinhala_assets":
                assert LEVEL[parts[1]] >= LEVEL[room], (path, parts)
            assert parts[0] != "dagster" or room == "defs", path


def test_loading_the_definitions_imports_neither_torch_nor_f5_tts(tmp_path):
    code = "import sys, sinhala_assets as s; s.definitions.defs.get_repository_def(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split())
    assert loaded & {"dagster", "torch", "f5_tts"} == {"dagster"}
    assert not list(tmp_path.iterdir())


def test_the_docs_name_every_setting_command_and_check():
    from sinhala_assets.cli.arguments import COMMANDS
    from sinhala_assets.defs.assets import TRAINING
    from sinhala_assets.pipeline.release import CONVERSION
    from sinhala_assets.settings import Settings

    settings, assets = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "assets.md"))
    assert [name for name in [*vars(Settings()), *COMMANDS] if f"| `{name}" not in settings] == []
    assert [
        c.name for step in CONVERSION + TRAINING for c in step.checks if f"`{c.name}`" not in assets
    ] == []
