"""Scripts and texts as documents, and the exports of tools that transcribe."""

import json
import zipfile

import numpy as np
import pytest

from sinhala_assets import UserError
from sinhala_assets.text.documents import read_paragraphs
from sinhala_assets.transcripts.corpus import read_corpus
from sinhala_assets.transcripts.transcript import Reading
from sinhala_assets_tests.recordings import TEXTS, clips, write
from sinhala_assets_tests.support import speech_like, write_clip

W, TEXT = 'xmlns:w="urn:w" xmlns:mc="urn:mc"', 'xmlns:text="urn:t" xmlns:style="urn:s" xmlns:office="urn:o"'
BOX = "<w:txbxContent><w:p><w:r><w:t>කොටුව</w:t></w:r></w:p></w:txbxContent>"
# Each shows the same three lines, and hides රහස.
DOCUMENTS = {
    "a.docx": {
        "_rels/.rels": '<Links><Link Type="x/officeDocument" Target="/word/document2.xml"/></Links>',
        "word/styles2.xml": f"""<w:styles {W}>
            <w:style w:styleId="H"><w:rPr><w:vanish/></w:rPr></w:style></w:styles>""",
        "word/document2.xml": f"""<w:document {W}><w:body><w:p><w:r><w:t>අද</w:t></w:r>
            <w:r><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback></w:r>
            <w:r><w:rPr><w:vanish/></w:rPr><w:t>රහස</w:t></w:r>
            <w:r><w:rPr><w:rStyle w:val="H"/></w:rPr><w:t>රහස</w:t></w:r>
            <w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:t> වැසි</w:t></w:r></w:p>
            <w:p><w:r><w:t>හෙට</w:t></w:r></w:p></w:body></w:document>""",
    },
    "a.odt": {
        "content.xml": f"""<office:document {TEXT}>
            <style:style style:name="H"><style:text-properties text:display="none"/></style:style>
            <text:h>අද<frame><text:p>කොටුව</text:p></frame><text:s/><text:span
            text:style-name="H">රහස</text:span>වැ<text:note><text:p>රහස</text:p></text:note>සි</text:h>
            <text:p>හෙට</text:p></office:document>""",
    },
    "a.epub": {
        "META-INF/container.xml": '<container><rootfile full-path="book/a.opf"/></container>',
        "book/a.opf": """<package><item id="b" href="b.xhtml"/><item id="a" href="a%201.xhtml"/>
            <item id="n" href="n.xhtml" properties="nav"/>
            <itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></package>""",
        "book/b.xhtml": "<p>හෙට</p>",
        "book/n.xhtml": "<p>රහස</p>",
        "book/a 1.xhtml": """<html><head><title>රහස</title></head><h1>අද&#32;<b>වැ</b>සි</h1>
            <div hidden=""><div>රහස</div>රහස</div><p>කොටුව<a epub:type="noteref">1</a></p></html>""",
    },
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_is_read_as_it_is_shown_wherever_a_text_is_taken(cli, kokoro, tmp_path, name):
    with zipfile.ZipFile(path := tmp_path / name, "w") as archive:
        for part, text in DOCUMENTS[name].items():
            archive.writestr(part, text)
    wanted = ["අද වැසි", "කොටුව", "හෙට"]
    assert [line for _, line in read_paragraphs(path)] == wanted
    assert [row.text for row in read_corpus({path: Reading()}).utterances] == [" ".join(wanted)]
    assert cli("speak", "--voice", kokoro, "--text-file", path, "--show").out.splitlines() == wanted
    assert cli("normalize", path).out.split() == " ".join(wanted).split()
    path.write_bytes(path.read_bytes()[:-30])
    assert f"is no readable {path.suffix}" in cli("normalize", path).err


def test_a_pdf_is_named(cli, tmp_path):
    (path := tmp_path / "book.pdf").write_bytes(b"%PDF-1.7\n\xe2\xe3")
    assert "is a PDF" in cli("speak", "--text-file", path, "--show", "--data-dir", tmp_path).err
    with pytest.raises(UserError, match="is a PDF"):
        list(read_corpus({path: Reading()}).utterances)


SPANS = [(2.0 * n, 2.0 * n + 2, text) for n, text in enumerate(TEXTS)]


def elan(columns):
    def line(tier, start, end, text):
        times = [form(time) for time in (start, end, end - start) for form in columns]
        return "\t".join([tier, "amal", *times, text])

    rows = [line("speech", *span) for span in SPANS] + [
        line("english", *span[:2], "a gloss") for span in SPANS
    ]
    return "\n".join(rows)


def whisper(indent):
    words = [{"word": "අද", "start": 0, "end": 1}]
    segments = [
        {"id": 0, "seek": 0, "start": a, "end": b, "text": f" {text}", "words": words} for a, b, text in SPANS
    ]
    return json.dumps({"text": " ".join(TEXTS), "segments": segments, "word_segments": words}, indent=indent)


def task(audio, *values):
    def annotation(own, **more):
        return {"id": 1, "completed_by": {"id": 1}, "result": [{"value": value} for value in own], **more}

    cancelled = annotation([{"text": ["වැරදි"]}], was_cancelled=True)
    return {
        "annotations": [annotation(values), cancelled],
        "predictions": [cancelled],
        "data": {"audio": audio},
    }


REGIONS = [
    {"start": a, "end": b, **more} for a, b, text in SPANS for more in ({"labels": ["A"]}, {"text": [text]})
]
EXPORTS = {
    "Whisper": ("talk.json", whisper(None)),
    "Whisper, indented": ("talk.json", whisper(2)),
    "ELAN": ("talk.txt", elan(["00:00:{:06.3f}".format, str])),
    "ELAN, in milliseconds": ("talk.txt", elan([lambda time: str(int(1000 * time))])),
    "Label Studio": (
        "export.json",
        json.dumps([task("/data/upload/3/0a1b2c3d-talk.wav", *REGIONS)], indent=1),
    ),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_a_tools_export_gives_its_spans(audited, top, tool):
    write_clip(top / "talk.wav", np.concatenate([speech_like(1.6, seed) for seed in range(3)]))
    rows = audited(write(top / EXPORTS[tool][0], EXPORTS[tool][1]))
    assert [(row.start, row.end, row.text) for row in rows] == SPANS
    assert {(row.clip, row.status) for row in rows} == {(str(top / "talk.wav"), "kept")}


@pytest.mark.parametrize("header", ["speaker\tpath\tstart\tend\tduration\ttext\n", ""])
@pytest.mark.parametrize("suffix", [".wav", ""])
def test_a_table_of_clips_with_times_is_not_elans(audited, top, header, suffix):
    found = clips(top, "c0.wav", "c1.wav", "c2.wav")
    lines = (f"amal\tc{n}{suffix}\t0.0\t2.5\t2.5\t{text}" for n, text in enumerate(TEXTS))
    rows = audited(write(top / "list.tsv", header + "\n".join(lines)))
    assert [(row.clip, row.speaker) for row in rows] == [(str(clip), "amal") for clip in found]


def test_label_studios_whole_clips(audited, top):
    found = clips(top, "a b.wav", "c.wav")
    tasks = [
        task("/data/upload/1/0a1b2c3d-a%20b.wav", {"text": TEXTS[:1]}),
        task("/data/local-files/?d=talks/c.wav", {"text": TEXTS[1:2]}),
    ]
    rows = audited(write(top / "export.json", json.dumps(tasks)))
    assert [(row.clip, row.text) for row in rows] == list(zip(found, TEXTS, strict=False))
