"""No word of a text is lost or invented, however it is typed, and every reader gives one reading."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import Voice, normalize, verbalize
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.lexicon import read_lexicon
from sinhala_assets.text.numbers import cardinal
from sinhala_assets.text.structure import sentences_of
from sinhala_assets.text.tokens import SINHALA, WORD
from sinhala_assets.text.verbalize import Reader, spoken_form

# Each is read as the other, which is how a careful writer would type it.
ALIKE = r"""
10<sup>2</sup> | 10^2
5 m<sup>2</sup> | 5 m²
101<sub>2</sub> | 101 2
10 * 5 | 10 × 5
36 °C - 37.5 °C | 36-37.5°C
ක්‍රිපූ 543 | ක්‍රි.පූ. 543
පව 3.30ට | ප.ව. 3.30ට
කි.මී 2 | කි.මී. 2
300 sq mi | 300 mi²
4g සිග්නල් | 4G සිග්නල්
3g/4g | 3G/4G
1gb, 5 KM, 2 mbps | 1GB, 5 km, 2 Mbps
100 Rs | Rs. 100
3️⃣ ② | 3 2
50 cm^3 | 50 cm³
$cm^3$ | cm³
$\frac{1}{4} \times 8$ | 1/4 × 8
H₂O | H2O
20, 000 Hz | 20,000 Hz
4 .9% | 4.9%
3--5 | 3–5
100 – 150ත් අතර | 100ත් 150ත් අතර
News1st | News First
(VIDEO) | (video)
"""
READINGS = """
මෙය Sri Lanka වේ. | මෙය ශ්‍රී ලංකා වේ.
ක්‍රි.පූ. 161–137 | ක්‍රිස්තු පූර්ව එක සිය හැට එකේ සිට එක සිය තිස් හත දක්වා
අවු. 15, සැ.යු. | අවුරුදු පහළොව, සැලකිය යුතුයි
පව කරන්න එපා | පව කරන්න එපා
2 dm³, ලුණු 5g | ඝන ඩෙසිමීටර් දෙක, ලුණු ග්‍රෑම් පහ
1cm³ = 1 ml | ඝන සෙන්ටිමීටර් එක සමානයි මිලිලීටර් එක
3 x 10^8 m | මීටර් තුන වරක් දහය බල අට
x² + y² | එක්ස් බල දෙක ප්ලස් වයි බල දෙක
7-1234567 | හත, එකයි දෙකයි තුනයි හතරයි පහයි හයයි හත
1-1000000 | එකේ සිට දස ලක්ෂය දක්වා
EMP1234, IPL2024 | ඊ එම් පී එකයි දෙකයි තුනයි හතර, අයි පී එල් දෙ දහස් විසි හතර
3-1. හැඳින්වීම | තුන, එක. හැඳින්වීම
පෙ.ව. 10.00යේ සිට | පෙරවරු දහයේ සිට
Read more, WHO | රීඩ් මෝර්, ඩබ්ලිව් එච් ඕ
$5 සහ $10 | ඇමරිකන් ඩොලර් පහ සහ ඇමරිකන් ඩොලර් දහය
10, 200, 300 | දහය, දෙ සියය, තුන් සියය
ක | කයන්න
ණ | මූර්ධජ ණයන්න
◌ා | ඇලපිල්ල
. | තිත
b | බී
"""


def rows(table):
    return [row.split(" | ") for row in table.strip().splitlines()]


@pytest.mark.parametrize(("typed", "careful"), rows(ALIKE))
def test_a_way_of_typing_changes_no_word(typed, careful):
    assert verbalize(typed).split() == verbalize(careful).split()
    assert not re.search(r"[\dA-Za-z]", verbalize(typed))


@pytest.mark.parametrize(("written", "said"), rows(READINGS))
def test_a_reading(written, said):
    assert verbalize(written) == said


WORDS = ["ගෙදර", "පොත", "කොළඹ", "අවශ්‍යයි", "සංස්කරණයක්"]
NUMBERS = ["17", "42", "365"]
# Each has a place for words, which a browser shows.
SHOWN = [
    "{}", "<b>{}</b>", "<p class='a'>{}</p>", "**{}**", "[{} ගෙදර]", "[පොත]({} ගෙදර)", "[{} පොත](http://a.lk/b)",
    "<script> {}", "<style> {}", "<!-- {}", "<a {} පොත>", "< {} >", "{}<br>", "{}\n", "{}\n\n",
    "- {}", "* {} *", "$ පොත {} පොත $", "<ref> {}",
]  # fmt: skip
HIDDEN = [
    "<!-- රහස 9 -->",
    "<script>\nරහස(9)\n\n</script>",
    "<style media='a'>රහස\n\n9</style>",
    "<a\ntitle='රහස'>",
]
pieces = st.tuples(st.sampled_from(SHOWN), st.sampled_from(WORDS + NUMBERS)).map(
    lambda own: own[0].format(own[1])
)
texts = st.lists(pieces | st.sampled_from(HIDDEN), min_size=1, max_size=10).map(" කොළඹ ".join)


@given(texts)
def test_every_word_and_number_is_said_in_order_and_nothing_hidden(text):
    shown = text
    for hidden in HIDDEN:
        shown = shown.replace(hidden, "")
    wanted = WORD.findall(re.sub(r"\d+", lambda found: cardinal(int(found[0])), shown))
    spoken = WORD.findall(spoken_form(text))
    rest = iter(spoken)
    assert [word for word in wanted if word not in rest] == []
    assert "රහස" not in spoken
    by_sentence = " ".join(Reader().read_sentence(sentence.text) for sentence in sentences_of(text))
    assert WORD.findall(by_sentence) == spoken


def test_normalize_and_a_voice_give_one_reading(cli, kokoro, tmp_path):
    page = "<style>\np {color: red}\n\na {}\n</style>\n+ අල 5\n+ 2 kg\n\n<p>25</p><p>000</p>\n| නම | 7 |\n"
    for text in (page, "ා\n", "?"):
        (path := tmp_path / "page.html").write_text(text)
        written = cli("normalize", "--spoken", path).out
        said = cli("speak", "--voice", kokoro, "--text-file", path, "--show").out
        assert (written.split(), written.count("\n")) == (said.split(), text.count("\n"))
        assert (said.split(), "කලර්" in said) == (verbalize(text).split(), False)


def test_every_letter_and_mark_has_a_name_of_its_own(kokoro):
    alone = [letter for letter in SINHALA if not letter.isdigit()] + [*".,;:?!'\"()-/#*"]
    names = [Voice.load(kokoro).parts(character)[0] for character in alone]
    assert (len(set(names)), min(map(len, names)) > 2) == (len(alone), True)
    assert [name for name in names if normalize(name) != name] == []


@pytest.mark.parametrize(
    "text",
    [
        "සිම් පත් ,Reload", "Viber,Imo,WhatsApp,Messenger", "#lka #floodsl", "pdf,doc,xls", "NaCl + HCl", "F=ma",
        "a,b,c", "kg,km", "plz sms", "x <a and y> 5", "Colombo,Kandy,Galle", "mRNA vs DNA",
    ],
)  # fmt: skip
def test_ordinary_text_is_no_legacy_font(text):
    assert legacy_text_in(text) == ""


def test_no_line_of_the_corpora_is_a_legacy_font_and_the_misread_cases_are_read(shared):
    for path in (*shared.glob("corpora/*"), shared / "speech/metadata.csv"):
        assert [line for line in path.read_text().splitlines() if legacy_text_in(line)] == []
    for row in (shared / "cases/misread.tsv").read_text().splitlines()[1:]:
        assert not re.search(r"[\dA-Za-z]", spoken_form(row.split("\t")[0])), row


@pytest.mark.parametrize(
    ("first", "is_an_entry"),
    [
        ("Word\tවර්ඩ්", True),
        ("English\tඉංග්ලිෂ්", True),
        ("Sinhala\tසිංහල", True),
        ("Word\tReading", False),
        ("ඉංග්‍රීසි වචනය\tසිංහල උච්චාරණය", False),
        ("term\tකියවන විදිහ", False),
    ],
)
def test_a_lexicons_header_is_no_entry_and_an_entry_no_header(tmp_path, first, is_an_entry):
    (path := tmp_path / "words.tsv").write_text(f"{first}\nTV\tටීවී\n")
    assert [*read_lexicon(path).entries] == [first.split("\t")[0]] * is_an_entry + ["TV"]


@pytest.mark.parametrize("header", ["Reading\tWord", "උච්චාරණය\tවචනය"])
def test_a_header_may_put_the_reading_first(tmp_path, header):
    (path := tmp_path / "words.tsv").write_text(f"{header}\nටීවී\tTV\nවෛද්‍ය\tවෛ.\n")
    assert read_lexicon(path).entries == {"TV": "ටීවී", "වෛ.": "වෛද්‍ය"}
