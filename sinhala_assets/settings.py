"""settings.toml in the data folder, which the command line, the UI, the schedule and the sensor all read."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from sinhala_assets.errors import UserError, printable
from sinhala_assets.f5.architecture import DEFAULT_ARCHITECTURE
from sinhala_assets.f5.embedding import MODES
from sinhala_assets.files import write_text
from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.weights.formats import WEIGHT_SUFFIXES
from sinhala_assets.weights.q4nx import FLAVOURS

DATA_DIR_VARIABLE = "SINHALA_ASSETS_DATA_DIR"
FILE_NAME = "settings.toml"


@dataclass(frozen=True)
class Settings:
    """docs/settings.md describes each. An empty string means "not set", and paths are absolute."""

    source: str = "ai4bharat/IndicF5"
    revision: str = ""
    base_vocab: str = ""
    architecture: str = DEFAULT_ARCHITECTURE
    corpus: tuple[str, ...] = ()
    text_column: str = ""
    vocab: str = ""
    compact_vocab: bool = False
    embedding: str = "related"
    seed: int = 0
    write_pt: bool = True
    flavour: str = "q4_1"
    q4nx_reference: str = ""
    keep_builds: int = 3
    cron: str = "0 * * * *"
    audio: str = ""
    name: str = "default"
    updates: int = 5000
    learning_rate: float = 1e-5
    batch_frames: int = 3200
    save_every: int = 500
    validation_share: float = 0.05
    processes: int = 0

    @property
    def corpus_paths(self) -> list[Path]:
        return [Path(path) for path in self.corpus]

    @property
    def source_is_local(self) -> bool:
        return os.path.isabs(self.source)


def default_data_dir() -> Path:
    return Path(os.environ.get(DATA_DIR_VARIABLE) or "data").expanduser().absolute()


def with_absolute_paths(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    def absolute(key: str, value: str) -> str:
        path = Path(os.path.abspath(base / os.path.expanduser(value)))
        repository = re.fullmatch(r"\w[\w.-]*/[\w.-]+", value, re.ASCII) and not value.endswith(
            WEIGHT_SUFFIXES
        )
        named = (key == "source" and repository) or (key == "architecture" and re.fullmatch(r"\w+", value))
        return value if not value or value.startswith("hf://") or (named and not path.exists()) else str(path)

    result = dict(values)
    for key in result.keys() & {"source", "base_vocab", "architecture", "vocab", "q4nx_reference", "audio"}:
        result[key] = absolute(key, result[key])
    if "corpus" in result:
        result["corpus"] = tuple(absolute("corpus", path) for path in result["corpus"] if path)
    return result


def load_settings(data_dir: Path, changes: Mapping[str, Any] | None = None) -> Settings:
    """The saved settings, with `changes` laid over them."""
    path = data_dir / FILE_NAME
    try:
        saved = with_absolute_paths(_checked(tomllib.loads(_text(path)), path), data_dir)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(path, f"is not valid TOML ({error})", "Write lines such as seed = 1") from None
    changed = with_absolute_paths(_checked(changes or {}, "the run's settings"), data_dir)
    if "source" in changed and changed["source"] != saved.get("source", Settings.source):
        # These belong to the source that they were given for.
        saved |= {"revision": "", "base_vocab": ""}
    return Settings(**saved | changed)


def save_settings(data_dir: Path, settings: Settings) -> list[str]:
    """Writes what differs from the file, keeping its comments, and returns those names."""
    path, saved = data_dir / FILE_NAME, load_settings(data_dir)
    changed = {key: value for key, value in vars(settings).items() if value != getattr(saved, key)}
    if changed:
        document = tomlkit.parse(_text(path))
        document.update({key: list(value) if key == "corpus" else value for key, value in changed.items()})
        write_text(path, tomlkit.dumps(document))
    return list(changed)


def _text(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as stream:
        return "".join(line.rstrip("\r\n") + "\n" for _, line in decode_lines(stream, path))


def _checked(values: Mapping[str, Any], subject: object) -> dict[str, Any]:
    defaults = vars(Settings())
    checked = {}
    for key, value in values.items():
        if key not in defaults:
            raise UserError(
                subject, f"has the unknown setting {printable(key)}", f"Use {', '.join(defaults)}"
            )
        kind = type(defaults[key])
        if (kind, type(value)) in ((tuple, list), (float, int)) or (key, type(value)) == ("text_column", int):
            value = kind(value)
        elif kind is tuple and type(value) is str:
            value = (value,)
        if wanted := _wanted_instead(key, value, kind):
            raise UserError(subject, f"{key} is {printable(repr(value), 60)}", f"Make it {wanted}")
        checked[key] = value
    return checked


def _wanted_instead(key: str, value: Any, kind: Any) -> str | None:
    kinds = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}
    if type(value) is not kind or (kind is tuple and not all(type(item) is str for item in value)):
        return kinds.get(kind, "a list of paths in quotes")
    choices = {"embedding": MODES, "flavour": FLAVOURS}.get(key)
    if choices and value not in choices:
        return f"one of {', '.join(choices)}"
    if key == "name" and not re.fullmatch(r"[^./\\\0][^/\\\0]{0,60}", value):
        return "a plain folder name"
    if key in ("source", "architecture") and not value:
        return "a name or a path"
    if key == "validation_share":
        return None if 0 <= value < 1 else "at least 0 and below 1"
    if key in ("seed", "processes"):
        return None if 0 <= value < 1 << 31 else "at least 0 and below 2^31"
    return "above 0" if kind in (int, float) and not 0 < value < math.inf else None
