"""The paragraphs of a Word document."""

import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

from sinhala_assets.errors import UserError

_MOST_BYTES = 64 << 20
_AS_TEXT = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def is_word(path: Path) -> bool:
    return path.suffix.lower() == ".docx"


def read_paragraphs(path: Path) -> list[tuple[int, str]]:
    """Lines that are not blank, each with its paragraph's number, with tracked changes accepted."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo("word/document.xml").file_size > _MOST_BYTES:
                raise UserError(path, "unpacks to over the limit of 64 MiB of text", "Split it")
            body = ElementTree.fromstring(archive.read("word/document.xml"))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ElementTree.ParseError):
        cause = "is no readable .docx: it is damaged, or has a password"
        raise UserError(path, cause, "Save it again as .docx, or as text in UTF-8") from None
    paragraphs, waiting = [""], [body]
    while waiting:
        element = waiting.pop()
        name = element.tag.rpartition("}")[2]
        if name == "p":
            paragraphs.append("")
        paragraphs[-1] += (element.text or "") if name == "t" else _AS_TEXT.get(name, "")
        # These hold a second copy of some text, or settings.
        if name not in ("Fallback", "moveFrom", "pPr"):
            waiting += reversed(element)
    return [
        (number, line) for number, text in enumerate(paragraphs) for line in text.split("\n") if line.strip()
    ]
