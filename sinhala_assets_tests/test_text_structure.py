"""A text's sentences and pauses do not depend on its markup, its wrapping or its spaces."""

import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import normalize, verbalize
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.parts import cut_into_parts
from sinhala_assets.text.structure import sentences_of
from sinhala_assets.text.verbalize import Reader, spoken_form

PROSE = [
    "මේ පොතේ මිල ලෙස අප ගෙවූ මුදල රු. 2,500 ක් වන අතර එය ගෙන එන්නේ ප.ව. 3.30 ට ය.",
    "2019.11.23 දින ඩී. එස්. පෙරේරා මහතා 17 වැන්නා ලෙස ආවේය.",
    "ඔහු ලකුණු 245/7ක් ලබා ගත්තේ 2024 මැයි 5 දා ය.",
    "ගරු. ඇමතිතුමා කි.මී. 300ක් ගියේය.",
    "BBC සහ Facebook වාර්තා කළේ වසර 1990 සිට 1995 දක්වා බවයි.",
    "ඇය “හෙට එන්න” යැයි කීවාය.",
    "ඔබ 119 අමතන්න.",
    "එය සියයට 2.5 කි.",
    "ඔහු ආවේ ඇයි?",
    "(මෙය ස.තො.ස. මිලයි.)",
]


def said(text, lexicon=None):
    return [(Reader(lexicon).read_sentence(one.text), one.pause) for one in sentences_of(text, lexicon)]


def words(text):
    return [sentence for sentence, _ in said(text)]


@given(st.lists(st.sampled_from(PROSE), min_size=1, max_size=6), st.integers(24, 100))
def test_wrapping_a_paragraph_changes_nothing(sentences, width):
    text = " ".join(sentences)
    wrapped = "\n".join(lines := textwrap.wrap(text, width, break_on_hyphens=False))
    assert (words(wrapped), len(words(text))) == (words(text), len(sentences))
    assert (spoken_form(wrapped).split(), spoken_form(wrapped).count("\n")) == (
        spoken_form(text).split(),
        len(lines) - 1,
    )
    # Where every line ends a sentence, it may as well be a list of them.
    assert said(wrapped) == said(text) or all(line.endswith(tuple(sentences)) for line in lines)


@given(st.lists(st.sampled_from(PROSE), min_size=1, max_size=6))
def test_the_space_after_a_full_stop_changes_nothing(sentences):
    assert said("".join(sentences)) == said(" ".join(sentences))
    assert spoken_form("".join(sentences)) == spoken_form(" ".join(sentences))


def test_real_news_reads_the_same_when_wrapped_or_run_together(shared):
    lines = (shared / "numbers/news_with_digits.txt").read_text(encoding="utf-8").splitlines()
    lines = [normalize(" ".join(line.split())) for line in lines if re.search("[\u0d80-\u0dff]\\.$", line)]
    for at in range(0, len(lines), 3):
        text = " ".join(lines[at : at + 3])
        assert words(textwrap.fill(text, 40 + at % 60, break_on_hyphens=False)) == words(text)
        assert "".join(words("".join(lines[at : at + 3]))).replace(" ", "") == "".join(words(text)).replace(
            " ", ""
        )


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("නගරයයි.[1][2] වෙරළේ ඇත.[3]ජනයා.[තහවුරු කිරීම අවශ්‍යයි]", "නගරයයි.|0.3|වෙරළේ ඇත.|0.3|ජනයා."),
        ('(ඩී. එස්. පෙරේරා) සහ "ඇල්. ඇච්. සිල්වා" ආවා.', '(ඩී. එස්. පෙරේරා) සහ "ඇල්. ඇච්. සිල්වා" ආවා.'),
        ('ඔහු "එන්න!" කීවා."හා."ඇය ආවා', 'ඔහු "එන්න!"|0.3|කීවා.|0.3|"හා."|0.3|ඇය ආවා'),
        ("# පළමු කොටස\n**වැදගත්:** අද _නිවාඩු_ ය.\n\n* * *\n> හෙට", "පළමු කොටස|0.8|වැදගත්: අද නිවාඩු ය.|0.8|හෙට"),
        (
            "<p>අද<br>වැසි.</p><script>x = 1</script><ul><li>එක</li><li>දෙක</li></ul>",
            "අද|0.5|වැසි.|0.8|එක|0.5|දෙක",
        ),
        ("- අල සහ ලූනු ගෙන එන්න ඕනෑ\n- පොල් ගෙඩි දෙකක් ගන්න.", "අල සහ ලූනු ගෙන එන්න ඕනෑ|0.5|පොල් ගෙඩි දෙකක් ගන්න."),
        ("1. අල සහ ලූනු ගෙන එන්න ඕනෑ\n2. පොල් ගන්න.", "එක. අල සහ ලූනු ගෙන එන්න ඕනෑ|0.5|දෙක. පොල් ගන්න."),
        ("| නම | වයස |\n|---|---|\n| අමල් | 5 |", "නම, වයස|0.8|අමල්, පහ"),
        ("ඔහු සතුටු වී.ඇය එස්. වී. පෙරේරා ය.", "ඔහු සතුටු වී.|0.3|ඇය එස්. වී. පෙරේරා ය."),
        ("අද වැසි.\nහෙට පායයි.", "අද වැසි.|0.5|හෙට පායයි."),
    ],
)
def test_marks_give_pauses_and_never_words(text, wanted):
    assert "|".join(f"{pause}|{sentence}" for sentence, pause in said(text)).removeprefix("0.0|") == wanted


@pytest.mark.parametrize("ending", ["", "."])
def test_verse_keeps_its_lines(ending):
    verse = [
        "කන්ද උඩින් හිරු පායා එනවා",
        "ගඟ දිය සිලි සිලි හඬින් ගලනවා",
        "කුරුල්ලො අත්තක ඉඳන් ගයනවා",
        "අපි හැම සතුටින් පාසල් යනවා" + ending,
    ]
    assert said("\n".join(verse)) == list(zip(verse, (0, 0.5, 0.5, 0.5), strict=True))


def test_a_dot_in_the_lexicon_ends_no_sentence():
    assert said("කැලණිය විශ්ව. සිසුන් ආවා.", Lexicon({"විශ්ව.": "සරසවි"})) == [("කැලණිය සරසවි සිසුන් ආවා.", 0)]


def test_a_long_sentence_is_cut_at_clauses_then_evenly():
    assert list(cut_into_parts("එක දෙක තුන හතර පහ, හය හත අට නවය දහය", 0.8, 30)) == [
        ("එක දෙක තුන හතර පහ,", 0.8),
        ("හය හත අට නවය දහය", 0),
    ]
    assert [part.text for part in cut_into_parts("ඔව්, " + "කක " * 12, 0, 30)] == [
        "ඔව්, කක කක කක කක කක",
        "කක කක කක කක කක කක කක",
    ]


@given(
    st.lists(
        st.sampled_from([*"aeiouybcdhjknqrstxzAEIKS'’.-@/éāß ", "ng", "www.", ".lk", "the", "New"]),
        max_size=14,
    ).map("".join)
)
def test_any_latin_word_becomes_well_formed_sinhala(text):
    spoken = (reader := Reader()).read(text)
    assert reader.legacy or (not re.search("[A-Za-zéāß@]", spoken) and normalize(spoken) == spoken)


def in_an_fm_font(text):
    """Near enough to FM Abhaya's keys, which draw the kombuva before its consonant."""
    keys = dict(zip("කගතදනපමයරලවසහටබඩණජචශළඅඉඑඋඔා්ිීුූැෑං.", "l.;okpuhr,jiygnvKcpY<wbtWTdasSqQeEx'", strict=True))
    text = re.sub(
        "(.)([ෙේොෝ])",
        lambda found: "f" + found[1] + dict(zip("ෙේොෝ", ("", "a", "d", "da"), strict=True))[found[2]],
        text,
    )
    return "".join(keys.get(letter, letter if letter.isascii() else "") for letter in text)


def test_a_legacy_font_is_never_taken_for_english_or_the_other_way(shared):
    prompts = [
        row.split("\t")[-1] for row in (shared / "corpora/google_prompts.tsv").read_text().splitlines()
    ]
    missed = [text for text in map(in_an_fm_font, prompts) if not legacy_text_in(text)]
    assert len(missed) < 0.005 * len(prompts), missed[:20]
    romanised = [
        row.split("|")[1] for row in (shared / "corpora/slr30_partly_romanised.txt").read_text().splitlines()
    ]
    news = (shared / "numbers/news_with_digits.txt").read_text().splitlines()
    assert [text for text in romanised + news if legacy_text_in(text)] == []


def test_verbalize_leaves_a_legacy_font_as_it_is(log_records):
    assert (verbalize("uu wo f.or hkjd"), "legacy FM font" in log_records[-1]) == ("uu wo f.or hkjd", True)


def test_the_shared_cases(shared):
    for row in (shared / "cases/parts.tsv").read_text().splitlines()[1:]:
        assert len(said(row.split("\t")[0].replace("\\n", "\n"))) == int(row.split("\t")[1]), row
    for row in (shared / "cases/readings.tsv").read_text().splitlines()[1:]:
        written, right, _ = row.split("\t")
        assert (spoken := spoken_form(normalize(written))) == right or re.search("[a-z]", right)
        assert not re.search(r"[\dA-Za-z]", spoken)
