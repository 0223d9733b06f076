"""Looks up audio files by the names that transcripts give them."""

import os
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from sinhala_assets.audio.io import AUDIO_SUFFIXES, has_sound
from sinhala_assets.transcripts.corpus import TRANSCRIPT_SUFFIXES, files_below

# Label Studio puts eight digits of its own before the name of a file that is uploaded.
_uploaded = re.compile(r"/data/upload/(?:\d+/)?[\da-f]{8}-(.+)").fullmatch


def audio_files(folder: Path) -> list[Path]:
    """Lists the recordings below a folder. A suffix that is not known counts if such files have sound."""
    files = files_below(folder)
    others: dict[str, list[Path]] = {}
    for file in files:
        if file.suffix.lower() not in (*AUDIO_SUFFIXES, *TRANSCRIPT_SUFFIXES):
            others.setdefault(file.suffix.lower(), []).append(file)
    heard = [suffix for suffix, own in others.items() if any(map(has_sound, filter(Path.is_file, own[:3])))]
    return [file for file in files if file.suffix.lower() in (*AUDIO_SUFFIXES, *heard)]


def _preference(file: Path) -> int:
    suffix = file.suffix.lower()
    return AUDIO_SUFFIXES.index(suffix) if suffix in AUDIO_SUFFIXES else len(AUDIO_SUFFIXES)


def clip_stem(name: str) -> str:
    """Returns a clip's name without its quotes, its suffix or Windows' backslashes."""
    name = name.strip("\"': ").replace("\\", "/")
    return name.rpartition(".")[0] if name.lower().endswith(AUDIO_SUFFIXES) else name


def path_beside(transcript: str, name: str) -> str:
    """Returns the path that a name has if it starts from its transcript's folder."""
    return os.path.normpath(os.path.join(os.path.dirname(transcript), name))


class _Paths:
    """Finds what was added under a path, by another path that ends with it or that it ends with."""

    def __init__(self) -> None:
        self._whole: dict[str, list[str]] = {}
        self._endings: dict[str, list[str]] = {}

    def add(self, parts: Sequence[str], stem: str) -> None:
        for start in range(len(parts)):
            (self._endings if start else self._whole).setdefault("/".join(parts[start:]), []).append(stem)

    def find(self, parts: list[str]) -> list[str]:
        whole = (self._whole.get("/".join(parts[start:])) for start in range(len(parts)))
        return next(filter(None, whole), self._endings.get("/".join(parts), []))


class ClipIndex:
    """Finds a clip by id or by path, even a path from another machine."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._formats: dict[str, list[str]] = {}
        self._exact = _Paths()
        # Windows and macOS ignore case, so a transcript made there may not have the files' own.
        self._in_any_case = _Paths()
        for folder in folders:
            for file in sorted(audio_files(folder), key=_preference):
                # One recording may be there in several formats.
                stem = clip_stem(str(file))
                self._formats.setdefault(stem, []).append(str(file))
                if len(self._formats[stem]) == 1:
                    relative = file.relative_to(folder)
                    self._add(relative.with_suffix("").parts, stem)
                    # A suffix that is not known stays on a name that has it.
                    if stem == str(file) and file.suffix:
                        self._add(relative.parts, stem)

    def _add(self, parts: tuple[str, ...], stem: str) -> None:
        self._exact.add(parts, stem)
        self._in_any_case.add([part.casefold() for part in parts], stem)

    def find(self, name: str, transcript: str) -> list[str]:
        """Finds the clips that a name may mean. One path must end with the other: a/001 is not b/001."""
        if not name:
            return []
        beside = path_beside(transcript, name)
        parts = [part for part in clip_stem(name).split("/")[-20:] if part != "."]
        stems = [clip_stem(beside)] if clip_stem(beside) in self._formats else self._exact.find(parts)
        stems = stems or self._in_any_case.find([part.casefold() for part in parts])
        if not stems and name.lower().endswith(AUDIO_SUFFIXES) and os.path.isfile(beside):
            return [beside]
        if not stems and (upload := _uploaded(name)):
            return self.find(upload[1], transcript)
        suffix = os.path.splitext(name)[1]
        formats = {stem + suffix: self._formats[stem] for stem in stems}
        return [named if named in own else own[0] for named, own in formats.items()]

    def recording_of(self, transcript: str) -> list[str]:
        """Finds the recording of talk.srt, talk.si.srt or talk_labels.txt."""
        stem = os.path.splitext(transcript)[0]
        for name in (stem, re.sub(r"[ ._-]+(labels?|si|sin|si-LK)$", "", stem, flags=re.I)):
            if found := self.find(name, transcript) or self.find(os.path.basename(name), transcript):
                return found
        return []

    def only_recording(self) -> list[str]:
        """Returns the recording if there is exactly one, as a list."""
        return [formats[0] for formats in self._formats.values()] if len(self._formats) == 1 else []


class Nearness:
    """Ranks clips by how near their folder is to one transcript's, among all the transcripts' folders."""

    def __init__(self, transcript: str, all_folders: Container[Path]) -> None:
        self._own = set(Path(transcript).parents)
        self._all = all_folders
        self._ranks: dict[str, tuple[bool, int]] = {}

    def rank(self, clip: str) -> tuple[bool, int]:
        """Returns whether no other transcript is nearer to a clip, and the depth of the shared folder."""
        folder = os.path.dirname(clip)
        if folder not in self._ranks:
            parents = Path(clip).parents
            nearest = next(parent for parent in parents if parent in self._all)
            self._ranks[folder] = nearest in self._own, sum(parent in self._own for parent in parents)
        return self._ranks[folder]

    def nearest(self, clips: list[str]) -> list[str]:
        """Returns the clips of the best rank."""
        best = max(map(self.rank, clips), default=None)
        return [clip for clip in clips if self.rank(clip) == best]
