"""Two q4nx files, each local or on the Hub, compared beyond their headers."""

from dataclasses import dataclass, field
from functools import cached_property

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import RemoteFile
from sinhala_assets.weights.fidelity import Fidelity, measure
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import Header, Layout, read_header
from sinhala_assets.weights.tiles import Encoding, compare_encodings, encodings


@dataclass(frozen=True)
class Side:
    """One of the two: its layout, or why that cannot be read. A layout alone has no `header`."""

    location: str
    layout: Layout = field(default_factory=dict)
    fault: str = ""
    header: Header | None = None
    remote: RemoteFile | None = None

    @cached_property
    def encodings(self) -> dict[str, Encoding]:
        return encodings(self.layout, self._read, sparing=bool(self.remote)) if self.header else {}

    def _read(self, name: str, offset: int, count: int) -> bytes:
        assert self.header
        start = self.header.data_start + self.header.ranges[name][0] + offset
        if self.remote:
            from sinhala_assets.hub import Hub

            return Hub().read(self.remote, start, count)
        with open(self.location, "rb") as file:
            file.seek(start)
            return file.read(count)


def read_side(location: str, attempts: int = 4) -> Side:
    try:
        if location.startswith("hf://"):
            from sinhala_assets.hub import Hub, parse_address

            remote = Hub(attempts).file(*parse_address(location))
            header = Hub(attempts).header(remote)
        else:
            remote, header = None, read_header(location)
    except CircumstanceError:
        raise
    except UserError as error:
        return Side(location, fault=str(error))
    return Side(location, header.layout, "", header, remote)


@dataclass(frozen=True)
class TileFindings:
    """`encoding` says whether flavour and order agree. There is a `fidelity` where a source was given."""

    agrees: bool
    encoding: str
    fidelity: Fidelity | None

    @property
    def failed(self) -> bool:
        return not self.agrees or bool(self.fidelity and self.fidelity.problems)

    def lines(self) -> list[str]:
        return [self.encoding, *(self.fidelity.lines() if self.fidelity else ())]


def verify_tiles(
    converted: Side,
    reference: Side,
    source: str | None = None,
    flavour: str | None = None,
    order: str | None = None,
) -> TileFindings:
    """The kernel that runs the reference decides which encoding is right, unless one is given."""
    given, own = Encoding(flavour, order), converted.encodings
    wanted = {name: given.otherwise(reference.encodings.get(name, Encoding())) for name in own}
    agrees, line = compare_encodings(own, wanted)
    if flavour or order:
        line += f", with {given} given in place of the reference's"
    if not source:
        return TileFindings(agrees, line, None)
    if converted.remote:
        raise UserError(
            converted.location, "is on the Hub, and decoding reads all of it", "Download it first"
        )
    read_as = {name: wanted[name].otherwise(own[name]) for name in own}
    return TileFindings(
        agrees, line, measure(open_weights(converted.location), open_weights(source), read_as)
    )
