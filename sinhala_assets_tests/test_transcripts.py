import csv
import io
import json
import random
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinhala_assets import UserError, normalize
from sinhala_assets.names import LAYOUTS as LAYOUT_NAMES
from sinhala_assets.transcripts import survey as surveys
from sinhala_assets.transcripts.corpus import read_corpus
from sinhala_assets.transcripts.layouts import READERS
from sinhala_assets.transcripts.transcript import Reading, Transcript
from sinhala_assets_tests.support import SENTENCES


def rows(form, header=""):
    return header + "".join(form.format(n=n, t=text) + "\n" for n, text in enumerate(SENTENCES))


LAYOUTS = {
    "nirvana-v2.csv": rows('sin_0{n}|"roman words here|{t}|mettananda'),
    "nirvana-v1.csv": rows("sin_0{n}|{t}|roman words"),
    "nirvana-gap.csv": rows("sin_0{n}||{t}"),
    "nirvana.json": json.dumps(
        {n: {"roman": "a b", "sinhala": t} for n, t in enumerate(SENTENCES)}, indent=1
    ),
    "slr30.data": rows('( sin_0{n} " {t} " )'),
    "slr30-tight.data": rows('(sin_0{n} "{t}")'),
    "slr52.tsv": rows("00a{n}\tf3e\t{t}"),
    "common-voice.tsv": rows("c{n}\tc{n}.mp3\t{t}\t2\t", "client_id\tpath\tsentence\tup_votes\tage\n"),
    "ljspeech.csv": rows("LJ-00{n}|{t}|{t}"),
    "f5.csv": rows("/wavs/{n}.wav|{t}", "audio_file|text\n"),
    "ipa.txt": rows("s{n}|{t}|ʃriː laŋkaːʋə"),
    "quoted.csv": rows('{n},"{t}",kamal', "id,words,speaker\n"),
    "unquoted-comma.csv": rows("s0{n},{t}"),
    "semicolon.csv": rows("{n};{t};1,5", "sep=;\nid;text;seconds\n"),
    "title.csv": rows('{n},"{t}"', "සිංහල වාක්‍ය ලැයිස්තුව,\n,\nid,text\n"),
    "title-no-header.txt": rows("s0{n}|{t}", "සිංහල වාක්‍ය ලැයිස්තුව\n"),
    "sinhala-header.tsv": rows("{n}\t{t}", "අංකය\tවාක්‍යය\n"),
    "sinhala-speaker.txt": rows("{n}|කමල්|{t}"),
    "kaldi.txt": rows("utt_0{n} {t}"),
    "lines.jsonl": rows('{{"audio": {{"path": "{n}.wav"}}, "text": "{t}"}}'),
    "wrapped.json": json.dumps({"version": 1, "data": [{"id": 1, "text": t} for t in SENTENCES]}),
    "by-id.json": json.dumps({f"clip{n}": t for n, t in enumerate(SENTENCES)}),
    "columns.json": json.dumps({"id": list("abcd"), "text": SENTENCES}),
    "pandas.json": json.dumps({"id": dict(enumerate("abcd")), "text": dict(enumerate(SENTENCES))}),
    "named-list.json": json.dumps({"name": "mine", "sentences": SENTENCES}),
    "wrapped-keyed.json": json.dumps({"data": {n: {"sinhala": t} for n, t in enumerate(SENTENCES)}}),
    "numbered.txt": rows("000{n} {t}"),
    "titled.txt": rows("{t}", "My sentences\n"),
    "long-speaker.txt": rows("{n}|{t}|මහාචාර්ය කමල් පෙරේරා මහතා සහ පිරිස", "id|text|speaker\n"),
    "talk.srt": rows("{n}\n00:00:0{n},000 --> 00:00:0{n},900\n<i>{t}</i>\n"),
    "talk.vtt": rows("cue {n}\n00:0{n}.000 --> 00:0{n}.900 line:0\n<v Amal>{t}\n", "WEBVTT\n\nNOTE සටහන\n\n"),
    "labels.txt": rows("{n},000000\t{n},900000\t{t}\n\\\t100.0\t900.0"),
    "nemo.json": rows('{{"audio_filepath": "a.wav", "offset": {n}, "duration": 0.9, "text": "{t}"}}'),
    "list.json": json.dumps(SENTENCES),
    "plain.txt": rows("{t}"),
    "one-column.csv": rows('"{t}"', "text\n"),
}
SAVED = {
    "plain": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "big-endian UTF-16": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "copied with its fence": lambda text: f"```text\n{text}\n```\n".encode(),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "CR, no last newline": lambda text: text.strip().replace("\n", "\r").encode(),
}


def texts(path, column="", layout="auto"):
    return [utterance.text for utterance in Transcript(path, Reading(layout, column))]


def survey_corpus(paths):
    return surveys.survey_corpus(read_corpus(dict.fromkeys(paths, Reading())))


@pytest.fixture
def file(tmp_path):
    def write(content, name="corpus.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_however_it_was_saved(file, name):
    for how, save in SAVED.items():
        assert texts(file(save(LAYOUTS[name]), name)) == SENTENCES, how


def test_a_spreadsheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["Recordings"], [], ["id", "text"], *enumerate(SENTENCES)]:
        sheet.append(row)
    sheet["C5"] = "නැවත පටිගත කරන්න"
    book.save(tmp_path / "corpus.xlsx")
    assert texts(tmp_path / "corpus.xlsx") == SENTENCES


@pytest.mark.parametrize("separator", "|\t,")
def test_an_unclosed_quote_swallows_no_row(file, separator):
    cells = ['"මම ගියා', "ඔබ ආවා", 'අපි කීවා"', "ඇය හිටියා"]
    assert texts(file("".join(f"s0{n}{separator}{cell}\n" for n, cell in enumerate(cells)))) == cells


@settings(max_examples=60)
@given(
    st.lists(st.text('කම ,;"\n', max_size=8).map("ගෙ{}දර".format), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, sentences, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "text"), *enumerate(sentences)])
    path = tmp_path_factory.mktemp("csv") / "corpus.csv"
    path.write_bytes(text.getvalue().encode())
    assert [text.split() for text in texts(path)] == [sentence.split() for sentence in sentences]


def test_a_line_break_in_a_cell_of_latin_text(file):
    assert texts(file('id,text,by\n1,"one\ntwo",amal\n2,මම,amal\n')) == ["one two", "මම"]


def test_sentences_that_all_have_commas_are_not_a_table(file):
    lines = ["ඔව්, මම එනවා", "නැහැ, ඔහු ගියා", "හොඳයි, අපි යමු"]
    assert texts(file("\n".join(lines))) == lines
    assert texts(file("වසර, 2020")) == ["වසර, 2020"]


@pytest.mark.parametrize(
    ("form", "odd", "text"),
    [
        ("a0{n},{t}", "b01,Hello, මිල 1,000", "Hello, මිල 1,000"),
        ("a0{n}|{t}|roman", "b01||මම", "මම"),
        ("a0{n}|{t}|{t}", "b01|මම|", "මම"),
        ("a0{n}|roman|{t}|amal", "b01|මම|amal", "මම"),
    ],
)
def test_a_row_that_is_unlike_the_others(file, form, odd, text):
    assert texts(file(rows(form) + odd)) == [*SENTENCES, text]


def test_a_file_that_starts_romanised(file):
    path = file("".join(f"s{n:02}|mama yanawa|mama yanawa\n" for n in range(30)) + rows("t0{n}|{t}|{t}"))
    assert texts(path) == ["mama yanawa"] * 30 + SENTENCES


def test_two_likely_columns_need_a_choice(file):
    path = file("id|asked|answered\n" + "".join(f"{n}|{t}|{t[::-1]}\n" for n, t in enumerate(SENTENCES)))
    with pytest.raises(UserError, match=r"column 2 \(asked\) and column 3 \(answered\).*`text_column`"):
        texts(path)
    assert texts(path, "2") == texts(path, "Asked") == SENTENCES
    with pytest.raises(UserError, match="has no column 9"):
        texts(path, "9")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a1|hello there\n", "no Sinhala on any line; line 1"),
        ("", "is empty"),
        ("\n01|Y%S ,xld\n02|uu f.or hkjd\n", "line 2 looks like a legacy FM font"),
        ("ක\nම\n".encode() + b"\xe0\xb6 x\n", "line 3 has bytes that do not decode as UTF-8"),
        ("ක\nම".encode("utf-16")[:-1], "line 2 has bytes that do not decode as UTF-16"),
        ("ක\nම".encode("utf-16-le"), "UTF-16 with a BOM"),
        (b"\xff\xfe\x9a\x0d\x00\xd8a\x00", "line 1 or a later one has bytes that do not decode"),
        ("1|???? ???\n", "another encoding"),
        ('{"text": "ක"}\n{"text": "ම"}\n{"text": \n', "line 3 is not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("ක" * 1_000_001, "line 1 is over the limit"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_file_that_cannot_be_used_says_why(cli, file, tmp_path, content, cause):
    result = cli("vocab", file(content), "--output", tmp_path / "vocab.txt")
    assert result.status == 1
    assert "corpus.txt: " in result.err
    assert cause in result.err
    assert not (tmp_path / "vocab.txt").exists()


def test_folders_and_several_paths(file, tmp_path):
    file("මම ගෙදර\nයනවා\n", "clips/a.txt")
    file(b"RIFF", "clips/a.wav")
    file("ඔබ ආවා", "clips/b.txt")
    file("Recorded in 2020", "clips/notes.txt")
    file("කියවන්න", "clips/README.txt")
    file("{}", "clips/data/.state/latest.json")
    file('["ක"]', "clips/data/manifest.json")
    other = file(rows("{t}"))
    survey = survey_corpus([tmp_path / "clips", other, other])
    assert [entry.rows for entry in survey.files] == [1, 1, 4]
    assert survey.findings["file with no Sinhala"].examples[0].file.endswith("notes.txt")


def test_the_survey_gives_line_numbers(file):
    lines = ["id|text", "1|අ\u0dcfවා", "", "2|වසර 20", "3|මම OK", "4|ආවා", "5|කා\u0dd9ල", "6|Y%S ,xld", "7|"]
    survey = survey_corpus([file("\n".join(lines))])
    found = {
        kind: [e.line for e in tally.examples] for kind, tally in (survey.repairs | survey.findings).items()
    }
    assert found == {
        "vowel letter typed in two parts": [2],
        "digits": [4],
        "Latin text": [5],
        "duplicate": [6],
        "misplaced sign": [7],
        "legacy FM font": [8],
        "no utterance": [9],
    }
    assert (survey.rows, survey.counts["ආ"], "ආ" in survey.rare, "ඛ" in survey.absent) == (6, 2, True, True)


def test_the_public_corpora_give_their_known_counts(shared):
    names = {"google_prompts.tsv": 2064, "slr30_txt.done.data": 1236, "slr30_partly_romanised.txt": 1251}
    found = [survey_corpus([shared / "corpora" / name]) for name in names]
    assert [survey.rows for survey in found] == list(names.values())
    assert len(found[0].counts) == 72
    assert "\u200d" not in found[1].counts
    assert not any("_" in survey.counts for survey in found)


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (["1990 දී ආවා", "25 දෙනෙක් ආවා", "12 වන දා"], "sentences"),
        (["1 වන පාඩම", "2 වන පාඩම", "3 වන පාඩම"], "sentences"),
        (["1 මම", "2 ඔබ", "4 අපි"], "ids"),
        (["9. මම", "2. ඔබ", "4. අපි"], "ids"),
        (["25 ළමයි ආවා", "7 ගෙවල් හැදුවා", "300 පොත් ගෙනාවා"], "a question"),
    ],
)
def test_a_number_that_starts_a_sentence_is_no_id(file, lines, wanted):
    path, without = file("\n".join(lines)), [line.partition(" ")[2] for line in lines]
    assert (texts(path, layout="sentences"), texts(path, layout="id_text")) == (lines, without)
    if wanted == "a question":
        with pytest.raises(UserError, match="`layout` to id_text or sentences"):
            texts(path)
    else:
        assert texts(path) == (lines if wanted == "sentences" else without)


@pytest.mark.parametrize(
    "content",
    [
        rows('<s id="{n}">{t}</s>', "<corpus>\n"),
        rows('intervals [{n}]:\nxmin = {n}\ntext = "{t}"', 'File type = "ooTextFile"\n'),
        rows("clip{n}::{t}"),
        rows("{t}#{n}.wav"),
        rows("[00:0{n}.00]{t}"),
        rows("- id: {n}\n  text: {t}"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_unknown_layout_is_refused(file, content):
    with pytest.raises(UserError, match=r"no layout that is known; line \d.*`layout`"):
        texts(file(content))


def test_every_layout_can_be_chosen():
    assert ("auto", *READERS) == LAYOUT_NAMES


def _workbook():
    book = openpyxl.Workbook()
    for row in enumerate(SENTENCES):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_inputs_that_once_hung(file):
    assert texts(file(rows('( s{n} "{t}" )') + f'( s9 "ක{" " * 400_000}ම" )'))[-1].split() == ["ක", "ම"]
    assert normalize("ක" + "ා්‍ර" * 100_000) == "ක" + "්‍ර" * 100_000 + "ා"
    with (
        zipfile.ZipFile(io.BytesIO(_workbook())) as old,
        zipfile.ZipFile(path := file("", "far.xlsx"), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="4"', b'<row r="99999999999"'))
    with pytest.raises(UserError, match="row past the limit"):
        texts(path)


@pytest.mark.parametrize("name", [*LAYOUTS, "corpus.xlsx", "corpus.parquet"])
def test_a_damaged_file_is_read_or_refused(file, name):
    if name == "corpus.parquet":
        sound = pd.DataFrame({"id": list("abcd"), "text": SENTENCES}).to_parquet()
    else:
        sound = _workbook() if name == "corpus.xlsx" else LAYOUTS[name]
    chance, outcomes = random.Random(name), set()
    noise = (
        [bytes([n]) for n in range(256)] if isinstance(sound, bytes) else [*'\n\t |,;:"<>(){}[]0.-\\', "-->"]
    )
    for _ in range(200 if isinstance(sound, bytes) else 40):
        damaged = sound
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(damaged))
            damaged = damaged[:at] + chance.choice(noise) + damaged[at + chance.choice((1, 1, 1, 0, 9)) :]
        try:
            outcomes.add(bool(texts(file(damaged, name))))
        except UserError as error:
            outcomes.add(name in error.subject)
    assert outcomes == {True}
