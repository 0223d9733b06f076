"""Sinhala speech, from a ready voice or your own. The names in `__all__` are the public Python interface."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sinhala_assets import definitions
    from sinhala_assets.errors import UserError
    from sinhala_assets.speech.voice import Voice
    from sinhala_assets.text.normalize import normalize
    from sinhala_assets.text.verbalize import verbalize
    from sinhala_assets.weights.formats import open_weights

__all__ = ["UserError", "Voice", "definitions", "normalize", "open_weights", "verbalize"]
_HOMES = {
    "UserError": "errors",
    "Voice": "speech.voice",
    "normalize": "text.normalize",
    "open_weights": "weights.formats",
    "verbalize": "text.verbalize",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `check` starts as fast as Python does.
    from importlib import import_module

    if name == "definitions":
        return import_module("sinhala_assets.definitions")
    if name in _HOMES:
        return getattr(import_module(f"sinhala_assets.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
