"""The paragraphs of a Word, OpenDocument or EPUB file, as a reader sees them."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sinhala_assets.errors import UserError

_MOST_BYTES = 64 << 20


class _Archive:
    """Unpacks parts of a document, up to a limit for all of them."""

    def __init__(self, path: Path, opened: zipfile.ZipFile) -> None:
        self._path = path
        self._opened = opened
        self._left = _MOST_BYTES
        self.names = set(opened.namelist())

    def read(self, name: str) -> bytes:
        self._left -= self._opened.getinfo(name).file_size
        if self._left < 0:
            raise UserError(self._path, "unpacks to over the limit of 64 MiB of text", "Split it")
        return self._opened.read(name)

    def xml(self, name: str) -> Element:
        """With no namespaces in its names."""
        root = ElementTree.fromstring(self.read(name))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
        return root


_WORD_SIGNS = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def _word(archive: _Archive) -> Iterator[str]:
    """Tracked changes count as accepted."""
    links = archive.xml("_rels/.rels") if "_rels/.rels" in archive.names else ()
    mains = (link.attrib["Target"] for link in links if link.attrib["Type"].endswith("/officeDocument"))
    main = next(mains, "word/document.xml").lstrip("/")
    styles = [archive.xml(name) for name in archive.names if re.fullmatch(r"word/styles\d*\.xml", name)]
    hidden_styles = {style.get("styleId") for own in styles for style in own if _vanishes(style)}

    def paragraphs_in(element: Element, text: list[str], style: str | None) -> Iterator[str]:
        """Adds to `text`. A text box's paragraphs come after the one that holds it."""
        for child in element:
            if child.tag == "p":
                own: list[str] = []
                inner = list(paragraphs_in(child, own, _style_of(child, "pPr/pStyle")))
                yield from ("".join(own), *inner)
            elif child.tag == "r" and _vanishes(
                child, {style, _style_of(child, "rPr/rStyle")} & hidden_styles
            ):
                continue
            # These hold a second copy of some text, or settings.
            elif child.tag not in ("Fallback", "moveFrom", "del", "pPr"):
                text.append((child.text or "") if child.tag == "t" else _WORD_SIGNS.get(child.tag, ""))
                yield from paragraphs_in(child, text, style)

    return paragraphs_in(archive.xml(main), [], None)


def _style_of(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def _vanishes(element: Element, by_its_style: object = False) -> bool:
    mark = element.find("rPr/vanish")
    return bool(by_its_style) if mark is None else mark.get("val") not in ("0", "false", "off")


_OPEN_SIGNS = {"s": " ", "tab": " ", "line-break": "\n"}
_OPEN_ASIDES = ("note", "annotation", "tracked-changes", "hidden-text", "title", "desc")


def _open_document(archive: _Archive) -> Iterator[str]:
    content = archive.xml("content.xml")
    sheets = [content, *([archive.xml("styles.xml")] if "styles.xml" in archive.names else [])]
    hidden_styles = {
        style.get("name", "")
        for sheet in sheets
        for style in sheet.iter("style")
        if style.find("text-properties[@display='none']") is not None
    }

    def paragraphs_in(element: Element, text: list[str]) -> Iterator[str]:
        text.append(_OPEN_SIGNS.get(element.tag) or re.sub(r"\s+", " ", element.text or ""))
        for child in element:
            is_hidden = child.get("style-name") in hidden_styles or child.get("display") == "none"
            if not is_hidden and child.tag in ("p", "h"):
                own: list[str] = []
                inner = list(paragraphs_in(child, own))
                yield from ("".join(own), *inner)
            elif not is_hidden and child.tag not in _OPEN_ASIDES:
                yield from paragraphs_in(child, text)
            text.append(re.sub(r"\s+", " ", child.tail or ""))

    return paragraphs_in(content, [])


_HTML_BLOCKS = re.compile("p|div|h[1-6]|li|d[dt]|t[dhr]|blockquote|section|pre|figcaption|hr").fullmatch
_HTML_ASIDES = ("head", "script", "style", "nav", "rt")


class _Chapter(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.paragraphs: list[list[str]] = [[]]
        # The element that hides what follows, once for each of its kind that is open.
        self._hiding: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        is_hidden = "hidden" in given or re.search(r"display\s*:\s*none", given.get("style") or "")
        is_a_mark = re.search("noteref|pagebreak|footnote", given.get("epub:type") or "")
        if tag in self._hiding[:1] or (not self._hiding and (tag in _HTML_ASIDES or is_hidden or is_a_mark)):
            self._hiding.append(tag)
        elif tag == "br":
            self.paragraphs[-1].append("\n")
        elif _HTML_BLOCKS(tag):
            self.paragraphs.append([])

    def handle_endtag(self, tag: str) -> None:
        if tag in self._hiding[:1]:
            self._hiding.pop()
        elif _HTML_BLOCKS(tag):
            self.paragraphs.append([])

    def handle_data(self, data: str) -> None:
        if not self._hiding:
            self.paragraphs[-1].append(re.sub(r"\s+", " ", data))


def _epub(archive: _Archive) -> Iterator[str]:
    """In the order of its spine."""
    place = next(archive.xml("META-INF/container.xml").iter("rootfile")).attrib["full-path"]
    package = archive.xml(place)
    items = {item.get("id"): item.attrib for item in package.iter("item")}
    for entry in package.iter("itemref"):
        item = items[entry.get("idref")]
        if entry.get("linear") != "no" and "nav" not in item.get("properties", "").split():
            name = posixpath.normpath(posixpath.join(posixpath.dirname(place), unquote(item["href"])))
            chapter = _Chapter()
            chapter.feed(archive.read(name).decode("utf-8-sig"))
            yield from map("".join, chapter.paragraphs)


_READERS = {".docx": _word, ".odt": _open_document, ".epub": _epub}
DOCUMENT_SUFFIXES = tuple(_READERS)


def is_document(path: Path) -> bool:
    """Says whether `read_paragraphs` is for this file. It refuses the documents that cannot be read."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(5)
        if start == b"%PDF-":
            cause = "is a PDF, from which Sinhala letters cannot be read in their right order"
            raise UserError(path, cause, "Give the document that it was made from, as .docx, .odt or text")
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            cause = "is an old .xls or .doc file, or has a password"
            raise UserError(path, cause, "Save it as .xlsx or .docx, or as text in UTF-8")
    return path.suffix.lower() in _READERS


def read_paragraphs(path: Path) -> list[tuple[int, str]]:
    """Returns the lines that are not blank, each with its paragraph's number."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as opened:
                paragraphs = list(_READERS[suffix](_Archive(path, opened)))
        except (
            zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError, EOFError, RuntimeError,
            ValueError, StopIteration,
        ):  # fmt: skip
            cause = f"is no readable {suffix}: it is damaged, or has a password"
            raise UserError(path, cause, f"Save it again as {suffix}, or as text in UTF-8") from None
    if suffix == ".epub":
        paragraphs = [text for text in paragraphs if text.strip()]
    lines = ((number, line) for number, text in enumerate(paragraphs, 1) for line in text.split("\n"))
    return [(number, line) for number, line in lines if line.strip()]
