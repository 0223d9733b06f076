"""settings.toml in the data folder, which the command line, the UI, the schedule and the sensor all read."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator

from sinhala_assets.errors import UserError, encodable, expectation, printable
from sinhala_assets.files import locked, write_text
from sinhala_assets.names import DEFAULT_LISTENER, LAYOUTS, MEL
from sinhala_assets.store import Store
from sinhala_assets.text.decoding import decode_lines, read_lines
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.weights.formats import WEIGHT_SUFFIXES

DATA_DIR_VARIABLE = "SINHALA_ASSETS_DATA_DIR"
FILE_NAME = "settings.toml"
PATH_SETTINGS = (
    "source",
    "base_vocab",
    "architecture",
    "corpus",
    "vocab",
    "q4nx_reference",
    "audio",
    "lexicon",
    "clip_list",
    "listener",
    "backup",
)
_DEMO_DEFAULTS = {"source": "./stand-in", "architecture": "./stand-in/architecture.yaml", "pages_port": 3101}


def _as_number(value: Any) -> Any:
    """YAML takes 1e-5 for text."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _as_list(value: Any) -> Any:
    return [name for name in (value if isinstance(value, list) else [value]) if name != ""]


_Number = Annotated[float, BeforeValidator(_as_number), Field(allow_inf_nan=False)]
_Paths = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_Column = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
_Names = Annotated[list[_Column], BeforeValidator(_as_list)]


def _about(default: object, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class CorpusSettings(BaseModel, frozen=True, strict=True, extra="forbid"):
    """The settings that describe transcripts. They hold only for the paths that they were given with."""

    audio: str = _about("", "The clips' folder, or one for each path of the corpus; '' for beside it.")
    layout: Literal[LAYOUTS] = _about("auto", "The transcripts' layout.")  # type: ignore[valid-type]
    text_column: _Column = _about("", "The text column's name, or its number from 1; '' to detect it.")
    clip_column: _Column = _about("", "The column that names the clips; '' to detect it.")
    speaker_column: _Column = _about("", "The column that names the speakers; '' to detect it.")


class Settings(CorpusSettings, frozen=True):
    """An empty string means "not set". `load_settings` makes paths absolute."""

    source: str = _about("ai4bharat/IndicF5", "The weights: a Hub repository, an hf:// file or a path.")
    revision: str = _about("", "A Hub branch, tag or commit; '' for the newest.")
    base_vocab: str = _about("", "The vocab that the weights were trained on; '' for the one beside them.")
    architecture: str = _about("F5TTS_Base", "The name of an F5 config of f5-tts, or a YAML file like one.")
    corpus: _Paths = _about([], "Transcript files and folders.")
    corpus_settings: dict[str, dict[str, Any]] = _about({}, "A corpus path's own audio, layout and columns.")
    vocab: str = _about("", "Your own vocab.txt; '' to build one.")
    compact_vocab: bool = _about(False, "Build the compact vocab, and not the base vocab extended.")
    embedding: Literal["related", "sampled", "reset"] = _about("related", "How new embedding rows start.")
    seed: int = _about(0, "For drawn rows, the validation split and training.", ge=0, lt=1 << 31)
    write_pt: bool = _about(True, "Write model.pt too.")
    flavour: Literal["q4_1", "q4_0"] = _about("q4_1", "The 4-bit encoding of the q4nx file.")
    order: Literal["bands", "columns"] = _about("bands", "The order of the codes in the q4nx file's tiles.")
    q4nx_reference: str = _about("", "A q4nx file or hf:// address; '' for the layout that f5-tts implies.")
    keep_builds: int = _about(3, "Good builds kept of each asset.", gt=0)
    cron: str = _about("0 * * * *", "When upstream is asked, in UTC. Reload the definitions after a change.")
    pages_port: int = _about(3100, "The port of the pages to listen and decide on.", gt=0, lt=1 << 16)
    speaker: _Names = _about([], "The speakers to train on; none for all.")
    clip_list: str = _about("", "Your file of clips to keep or exclude, whatever the audit says.")
    listener: str = _about(DEFAULT_LISTENER, "A Whisper model on the Hub or in a folder, or mel.")
    trust_pairing: bool = _about(False, "Go on even if the texts seem to be out of step with the clips.")
    resample: bool = _about(True, "Make the training clips 24 kHz mono.")
    trim_silence: bool = _about(True, "Cut the silence off the ends of the training clips.")
    even_level: bool = _about(True, "Bring the training clips to one level.")
    lexicon: str = _about("", "A file of words and their readings, one pair a line.")
    name: str = _about("default", "The fine-tune to start or resume.")
    updates: int = _about(5000, "Train until this update.", gt=0)
    learning_rate: _Number = _about(1e-5, "The peak learning rate.", gt=0)
    batch_frames: int = _about(0, "Mel frames in a batch on each GPU; 0 takes as many as fit.", ge=0)
    accumulate: int = _about(0, "Batches in an update; 0 aims at 19,200 frames.", ge=0, le=10_000)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = _about("auto", "The dtype; auto checks faster ones.")
    checkpoint_activations: bool = _about(False, "Recompute activations even if memory suffices.")
    adam_8bit: bool = _about(False, "Keep Adam's moments in 8 bits: 2 GB less memory.")
    save_every: int = _about(500, "Updates between checkpoints.", gt=0)
    keep_saves: int = _about(3, "The last checkpoints whose weights are kept, besides the best.", gt=0)
    backup: str = _about("", "A folder that keeps what a resume needs, such as one on a mounted drive.")
    validation_share: _Number = _about(0.05, "The share of clips held out, up to about 200.", ge=0, lt=1)
    processes: int = _about(0, "Training processes; 0 is one for each GPU.", ge=0, lt=1 << 31)

    @field_validator("*")
    @classmethod
    def _can_be_saved(cls, value: Any) -> Any:
        text = "".join(value) if isinstance(value, list) else str(value)
        if "\0" in text or encodable(text) != text:
            raise ValueError("UTF-8 text; if it is a path, rename the file or folder")
        return value

    @field_validator("source", "architecture", "listener")
    @classmethod
    def _is_set(cls, value: str) -> str:
        if not value:
            raise ValueError("a name or a path")
        return value

    @field_validator("name")
    @classmethod
    def _is_a_folder_name(cls, value: str) -> str:
        if not re.fullmatch(r"[^./\\][^/\\]{0,60}", value):
            raise ValueError("a plain folder name")
        return value

    @field_validator("cron")
    @classmethod
    def _is_a_schedule(cls, value: str) -> str:
        # Only Dagster knows which schedules it accepts. It is slow to import, and cron is seldom set.
        import dagster as dg

        # The 31st of April is well formed, and never comes.
        never = re.fullmatch(r"\S+ +\S+ +31 +((0?[2469]|11|feb|apr|jun|sep|nov),?)+ +\*", value, re.I)
        with suppress(dg.DagsterInvalidDefinitionError, ValueError):
            if not never and dg.ScheduleDefinition(cron_schedule=value, job_name="any"):
                return value
        raise ValueError('five fields, as in "0 * * * *"; this is no cron schedule')

    def require_paths(self, keys: Collection[str]) -> None:
        """Raises an error if one of these settings names a path that does not exist."""
        for key in set(keys) & set(PATH_SETTINGS):
            for path in self.corpus if key == "corpus" else [getattr(self, key)]:
                if Path(path).is_absolute() and not Path(path).exists():
                    remedy = f"Check the path in `{key}`, given now or saved in {FILE_NAME}"
                    raise UserError(path, "is not a file or a folder that exists", remedy)

    def page(self, name: str) -> str:
        """Returns the address at which `ui` serves a page."""
        return f"http://127.0.0.1:{self.pages_port}/{name}"

    def read_lexicon(self) -> Lexicon:
        """Reads the user's lexicon, or returns an empty one."""
        self.require_paths(["lexicon"])
        return read_lexicon(Path(self.lexicon)) if self.lexicon else Lexicon({})

    @property
    def corpus_paths(self) -> list[Path]:
        """The setting `corpus`, as paths."""
        return [Path(path) for path in self.corpus]

    @property
    def batches(self) -> dict[Path, CorpusSettings]:
        """Each path of `corpus`, with the settings that describe it."""
        shared = self.model_dump(include=set(CorpusSettings.model_fields))
        own = self.corpus_settings
        return {Path(path): CorpusSettings(**shared | own.get(path, {})) for path in self.corpus}

    @property
    def has_audio(self) -> bool:
        """Whether an `audio` folder is set for any path of the corpus."""
        return any(batch.audio for batch in self.batches.values() or [self])

    @property
    def source_is_local(self) -> bool:
        """Whether the weights are on this machine, and not on the Hub."""
        return os.path.isabs(self.source)


def default_data_dir() -> Path:
    """Returns the data folder that the environment names, or ./data."""
    return Path(os.environ.get(DATA_DIR_VARIABLE) or "data").expanduser().absolute()


def absolute(location: str, base: Path) -> str:
    """Makes a path absolute from `base`. An empty one and a Hub address stay as they are."""
    if not location or location.startswith("hf://"):
        return location
    return os.path.abspath(base / os.path.expanduser(location))


def validated(values: Mapping[str, Any], base: Path, subject: object) -> dict[str, Any]:
    """Validates some settings, and makes their paths absolute from `base`."""
    try:
        result = Settings.model_validate(_with_one_audio(values, subject)).model_dump(exclude_unset=True)
        for path, own in list(result.get("corpus_settings", {}).items()):
            del result["corpus_settings"][path]
            own = CorpusSettings.model_validate(own).model_dump(exclude_unset=True)
            result["corpus_settings"][absolute(path, base)] = validated(own, base, subject)
        for key in result.keys() & PATH_SETTINGS:
            if key == "corpus":
                result[key] = [absolute(path, base) for path in result[key] if path]
            elif not _is_a_name(key, result[key]) or os.path.exists(base / result[key]):
                result[key] = absolute(result[key], base)
        # Again, for `base` is part of the paths now.
        return Settings.model_validate(result).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        model = error.title
    key = printable(str(fault["loc"][0])) if fault["loc"] else "a name"
    if fault["type"] == "extra_forbidden":
        known = ", ".join((CorpusSettings if model == CorpusSettings.__name__ else Settings).model_fields)
        raise UserError(subject, f"has the unknown setting {key}", f"Use {known}")
    cause = f"{key} is {printable(repr(fault['input']), 200)}"
    raise UserError(subject, cause, f"Make it {expectation(fault['msg'])}")


def _with_one_audio(values: Mapping[str, Any], subject: object) -> dict[str, Any]:
    """Turns a list of audio folders, one for each path of `corpus`, into `corpus_settings`."""
    folders = values.get("audio")
    corpus = values.get("corpus")
    own = values.get("corpus_settings", {})
    if not isinstance(folders, list) or not isinstance(own, dict):
        return dict(values)
    if len(folders) == 1:
        return {**values, "audio": folders[0]}
    if not isinstance(corpus, list) or len(corpus) != len(folders):
        remedy = "Give one folder; or give `corpus` too, with one folder for each of its paths"
        raise UserError(subject, f"`audio` has {len(folders)} folders", remedy)
    pairs = zip(corpus, folders, strict=True)
    paired = {path: {**own.get(path, {}), "audio": folder} for path, folder in pairs}
    return {**values, "audio": "", "corpus_settings": own | paired}


def _is_a_name(key: str, value: str) -> bool:
    if key == "listener":
        return value == MEL or bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?", value, re.ASCII))
    if key == "source" and not value.endswith(WEIGHT_SUFFIXES):
        return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", value, re.ASCII))
    return key == "architecture" and bool(re.fullmatch(r"\w+", value))


def load_settings(
    data_dir: Path, changes: Mapping[str, Any] | None = None, own: Mapping[str, Any] | None = None
) -> Settings:
    """Reads the saved settings, and lays a fine-tune's `own` and then a run's `changes` over them."""
    path = data_dir / FILE_NAME
    demo = Store(data_dir).is_demo
    written = (_DEMO_DEFAULTS if demo else {}) | settings_document(data_dir).unwrap()
    saved = validated(written, data_dir, path) | dict(own or {})
    changed = validated(changes or {}, data_dir, "the run's settings")
    if "source" in changed and changed["source"] != saved.get("source", Settings().source):
        # These belong to the source that they were given for.
        saved |= {"revision": "", "base_vocab": ""}
    settings = Settings(**saved | changed | _rebind_corpus_settings(Settings(**saved), changed))
    if demo and (not settings.source_is_local or settings.q4nx_reference.startswith("hf://")):
        remedy = "Make `source` and `q4nx_reference` local or unset, or work outside the demo"
        raise UserError(path, "the demo never asks the Hub", remedy)
    return settings


def load_cron(data_dir: Path) -> str:
    """Reads `cron` even from settings that are wrong, since the UI must load to show what is wrong.

    If its own line is wrong too, the last good value stays.
    """
    path = data_dir / FILE_NAME
    memory = data_dir / ".state/cron"
    cron = last = memory.read_text(errors="replace") if memory.is_file() else Settings().cron
    try:
        cron = load_settings(data_dir).cron
    except (UserError, OSError):
        with suppress(UserError, OSError, tomlkit.exceptions.TOMLKitError):
            own = "\n".join(line for _, line in read_lines(path) if re.match(r"\s*cron\s*=", line))
            cron = validated(tomlkit.parse(own).unwrap(), data_dir, path).get("cron", last)
    if cron != last:
        with suppress(UserError):
            write_text(memory, cron)
    return cron


def _rebind_corpus_settings(before: Settings, changed: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps the settings that describe transcripts with their own paths, as `corpus` changes.

    A value that is given now holds for the paths that have none of their own; if all have, it replaces them.
    """
    own = {path: dict(values) for path, values in before.corpus_settings.items()}
    corpus = changed.get("corpus", before.corpus)
    defaults = dict(CorpusSettings())
    cleared = {}
    if before.corpus and set(corpus) != set(before.corpus):
        cleared = defaults | {"trust_pairing": False}
        for path, key in product(before.corpus, defaults):
            if getattr(before, key) != defaults[key] or (path in corpus and changed.get(key)):
                own.setdefault(path, {}).setdefault(key, getattr(before, key))
    for key in defaults.keys() & changed.keys():
        for path in corpus if all(key in own.get(path, {}) for path in corpus) else ():
            own[path].pop(key, None)
    for path, values in changed.get("corpus_settings", {}).items():
        own[path] = own.get(path, {}) | values
    unchanged = {key: value for key, value in cleared.items() if key not in changed}
    return unchanged | {"corpus_settings": {path: values for path, values in own.items() if values}}


def save_settings(
    data_dir: Path, changes: Mapping[str, Any], own: Mapping[str, Any] | None = None
) -> list[str]:
    """Writes what `own` and `changes` alter, keeping the file's other lines. Returns those names."""
    with locked(data_dir / ".state/settings.lock"):
        before = load_settings(data_dir)
        after = load_settings(data_dir, changes, own)
        altered = {key: value for key, value in after if value != getattr(before, key)}
        if altered:
            document = settings_document(data_dir)
            document.update(altered)
            if "corpus_settings" in altered or isinstance(document.get("audio"), list):
                # On one line: below a [table], a setting that the user adds would become part of it.
                table = tomlkit.inline_table()
                table.update(after.corpus_settings)
                document.pop("corpus_settings", None)
                document.update(audio=after.audio, corpus_settings=table)
            write_text(data_dir / FILE_NAME, tomlkit.dumps(document))
    return list(altered)


def settings_document(data_dir: Path) -> tomlkit.TOMLDocument:
    """Parses a folder's settings.toml as it is written, with its comments."""
    path = data_dir / FILE_NAME
    if not path.exists():
        return tomlkit.document()
    try:
        with path.open("rb") as stream:
            lines = [line.rstrip("\r\n") + "\n" for _, line in decode_lines(stream, path)]
            return tomlkit.parse("".join(lines))
    except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:
        raise UserError(path, f"is not valid TOML ({error})", "Write lines such as seed = 1") from None
