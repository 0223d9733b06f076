"""Opens one side of a q4nx comparison, which may be a local file or a file on the Hub."""

from functools import partial

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.weights.header import read_header
from sinhala_assets.weights.q4nx.pair import Side


def read_side(location: str, attempts: int = 4) -> Side:
    """Reads a file's header. A malformed one gives a side with a `fault`, and no error."""
    try:
        if not location.startswith("hf://"):
            header = read_header(location)
            return Side(location, header.layout, header=header)
        from sinhala_assets.hub.client import Hub, parse_address

        remote = Hub(attempts).file(*parse_address(location))
        header = Hub(attempts).header(remote)
        return Side(location, header.layout, "", header, remote, partial(Hub().read, remote))
    except CircumstanceError:
        raise
    except UserError as error:
        return Side(location, fault=str(error))
