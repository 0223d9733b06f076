"""Compares two q4nx files beyond their headers: the tiles' encoding, and what they decode to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sinhala_assets.errors import UserError
from sinhala_assets.files import RemoteFile, sha256_file
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import Header, Layout
from sinhala_assets.weights.q4nx.fidelity import Fidelity, measure_fidelity
from sinhala_assets.weights.q4nx.tiles import Encoding, compare_encodings, encodings


@dataclass(frozen=True)
class Side:
    """One file of a pair. `fault` says why it cannot be read, and `fetch` reads a range of a remote one."""

    location: str
    layout: Layout = field(default_factory=dict)
    fault: str = ""
    header: Header | None = None
    remote: RemoteFile | None = None
    fetch: Callable[[int, int], bytes] | None = None

    @cached_property
    def encodings(self) -> dict[str, Encoding]:
        """The flavour and order of each tiled matrix, as far as its tiles tell."""
        return encodings(self.layout, self._read, sparing=bool(self.remote)) if self.header else {}

    def _read(self, name: str, offset: int, count: int) -> bytes:
        assert self.header
        start = self.header.data_start + self.header.ranges[name][0] + offset
        if self.fetch:
            return self.fetch(start, count)
        with open(self.location, "rb") as file:
            file.seek(start)
            return file.read(count)


@dataclass(frozen=True)
class TileFindings:
    """`other_encoding` names the tensors whose flavour or order is wrong. A `fidelity` needs a source."""

    other_encoding: list[str]
    encoding: str
    fidelity: Fidelity | None

    @property
    def agrees(self) -> bool:
        """Whether no matrix has another encoding than the reference's."""
        return not self.other_encoding

    @property
    def failed(self) -> bool:
        """Whether an encoding differs, or a tensor does not decode."""
        return not self.agrees or bool(self.fidelity and self.fidelity.problems)

    def lines(self) -> list[str]:
        """Returns the findings as `check` prints them."""
        return [self.encoding, *(self.fidelity.lines() if self.fidelity else ())]


def other_bytes(converted: Side, reference: Side) -> list[str] | None:
    """Lists the tensors whose bytes differ, for one layout. None if only a download could tell."""
    if converted.remote or reference.remote:
        digests = {
            side.remote.digest if side.remote else sha256_file(Path(side.location))
            for side in (converted, reference)
        }
        return [] if len(digests) == 1 else None
    ours = open_weights(converted.location)
    theirs = open_weights(reference.location)
    return [name for name in ours.names() if not ours.has_same_bytes(name, theirs)]


def verify_tiles(
    converted: Side,
    reference: Side,
    source: str | None = None,
    flavour: str | None = None,
    order: str | None = None,
) -> TileFindings:
    """Compares the tiles' encoding with the reference's or a given one, and decodes against any source."""
    given = Encoding(flavour, order)
    own = converted.encodings
    wanted = {name: given.otherwise(reference.encodings.get(name, Encoding())) for name in own}
    wrong, line = compare_encodings(own, wanted)
    if flavour or order:
        line += f", with {given} given in place of the reference's"
    if not source:
        return TileFindings(wrong, line, None)
    if converted.remote:
        cause = "is on the Hub, and decoding reads all of it"
        raise UserError(converted.location, cause, "Download it first")
    read_as = {name: wanted[name].otherwise(own[name]) for name in own}
    fidelity = measure_fidelity(open_weights(converted.location), open_weights(source), read_as)
    return TileFindings(wrong, line, fidelity)
