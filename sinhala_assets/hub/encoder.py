"""Gets the encoder of a Whisper model, from the Hub or a folder, and keeps it in the cache."""

import math
import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import locked
from sinhala_assets.names import DEFAULT_LISTENER, MEL, WEIGHTS
from sinhala_assets.store import Store
from sinhala_assets.weights.formats import local_files, open_weights
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.writers import write_safetensors

_PINNED = {DEFAULT_LISTENER: "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"}
# A model's last layers serve its decoder, and tell phonemes apart less well.
_FEWEST_LAYERS = 4
_SHARE_OF_LAYERS = 0.75


@dataclass(frozen=True)
class Encoder:
    """`path` is None for `mel`. `notice` says why another was asked for and is not used."""

    name: str
    path: Path | None = None
    notice: str = ""

    @property
    def identity(self) -> str:
        """Tells these weights from any others, in a recipe."""
        return self.path.stem if self.path else MEL


def find_encoder(store: Store, name: str) -> Encoder:
    """Asks the Hub only if the cache has no copy. Offline, the default model gives way to `mel`."""
    is_local = os.path.isabs(name)
    if name == MEL or (store.is_demo and not is_local):
        return Encoder(MEL)
    key = [store.digest(file) for file in local_files(Path(name))] if is_local else name
    with locked(store.state / "encoder.lock"):
        for path in store.cache.files("encoders", key):
            if store.cache.is_whole(path, store.digest(path)):
                return Encoder(name, path)
        try:
            source = Path(name) if is_local else _download(name)
            path = store.cache.add_file("encoders", key, ".safetensors", partial(_extract, source, name))
        except CircumstanceError as error:
            if name != DEFAULT_LISTENER:
                remedy = "Check `listener` and the connection, or set it to mel"
                raise CircumstanceError(name, error.cause, remedy) from None
            notice = f"{name} is not available ({error.cause}), so the listener uses mel and misses more"
            return Encoder(MEL, notice=notice)
    return Encoder(name, path)


def _download(name: str) -> Path:
    from sinhala_assets.hub.client import Hub, online_or_cached

    repo, _, given = name.partition("@")
    revision = given or _PINNED.get(repo)
    return Hub().cached(online_or_cached(name, lambda hub: hub.file(repo, revision, WEIGHTS)))


def _extract(source: Path, name: str, path: Path) -> str:
    weights = open_weights(source)
    names = {found[1]: n for n in weights.names() if (found := re.fullmatch(r"(?:model\.)?encoder\.(.+)", n))}
    if not {"conv1.weight", "embed_positions.weight", "layers.0.fc1.weight"} <= names.keys():
        cause = "is not a Whisper model as transformers saves one"
        raise UserError(name, cause, "Set `listener` to one, or to mel")
    depth = max(_FEWEST_LAYERS, math.ceil(_SHARE_OF_LAYERS * sum("fc1.weight" in short for short in names)))
    layout: Layout = {
        short: ("F32", weights.shape(stored))
        for short, stored in names.items()
        if not short.startswith("layers.") or int(short.split(".")[1]) < depth
    }
    return write_safetensors(path, layout, lambda short: [weights.load_float32(names[short]).data])
