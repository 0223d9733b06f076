import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError, normalize, verbalize
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.text.numbers import cardinal
from sinhala_assets.text.verbalize import Reader, spoken_form
from sinhala_assets.text.wordlists import word_table
from sinhala_assets_tests.google_numbers import CLASSES, DEPARTURES, cases
from sinhala_assets_tests.support import ROOT, SENTENCES

READINGS = """
21 | විසි එක
100, 1000, 1100 | සියය, දහස, එක් දහස් එක සියය
2,50,000 හෝ 250,000 | දෙ ලක්ෂ පනස් දහස හෝ දෙ ලක්ෂ පනස් දහස
05ක් | පහක්
007 | බින්දුවයි බින්දුවයි හත
-3 | ඍණ තුන
෧෨ | දොළහ
COVID-19 | කොවිඩ්-දහනවය
18 කට, 8කින්, 19 ක්ම | දහඅටකට, අටකින්, දහනවයක්ම
12 න් | දොළහෙන්
1980 දී | එක් දහස් නව සිය අසූවේදී
2 සිට 4 දක්වා | දෙකේ සිට හතර දක්වා
5 කතාව | පහ කතාව
1 වන, 21වැනි, 5 වෙනිදා | පළමු වන, විසි එක් වැනි, පස් වෙනිදා
2030 වන විට | දෙ දහස් තිහ වන විට
3 වනාන්තර | තුන වනාන්තර
II වන රජු, 3rd | දෙ වන රජු, තුන් වන
15 දෙනෙකු, 37 හැවිරිදි | පහළොස් දෙනෙකු, තිස් හත් හැවිරිදි
2.05 | දෙකයි දශම බින්දුවයි පහ
13.00 | දහතුනයි දශම බින්දුවයි බින්දුව
ලකුණු 5. ඊළඟට | ලකුණු පහ. ඊළඟට
14% ක | සියයට දහහතරක
සියයට 14% | සියයට දහහතර
70%-90% | සියයට හැත්තෑවේ සිට අනූව දක්වා
Rs. 1,500.50ක් | රුපියල් එක් දහස් පන් සියයයි පනහක්
රු.500/= | රුපියල් පන් සියය
500/- | රුපියල් පන් සියය
රු. මි. 2.25 | රුපියල් මිලියන දෙකයි දශම දෙකයි පහ
රුපියල් මිලියන 2.25 | රුපියල් මිලියන දෙකයි දශම දෙකයි පහ
$5m | ඇමරිකන් ඩොලර් මිලියන පහ
20 USD | ඇමරිකන් ඩොලර් විස්ස
£0.75 | පැන්ස හැත්තෑ පහ
අවුරුදු 5, කවුරු 5 | අවුරුදු පහ, කවුරු පහ
2024.05.12 | දෙ දහස් විසි හතරේ මැයි දොළහ
12/05/2024 | දෙ දහස් විසි හතරේ මැයි දොළහ
2024-05-01 වන දින | දෙ දහස් විසි හතරේ මැයි පළමු වන දින
2018 ජූනි 2 වනදා | දෙ දහස් දහඅටේ ජූනි දෙ වනදා
12.05.24 | දොළහ, පහ, විසි හතර
2024.13.40 | දෙ දහස් විසි හතර, දහතුන, හතලිහ
ප.ව. 3.30 ට | පස්වරු තුනයි තිහට
පෙ.ව.8.00-9.30 | පෙරවරු අටේ සිට නවයයි තිහ දක්වා
රාත්‍රී 8:30 | රාත්‍රී අටයි තිහ
රාත්‍රී 14ක් | රාත්‍රී දහහතරක්
19:30ට | පස්වරු හතයි තිහට
7:30 | හතයි තිහ
7.30 pm | පස්වරු හතයි තිහ
5kgක් | කිලෝග්‍රෑම් පහක්
60 km/h | පැයට කිලෝමීටර් හැට
-5°C | සෙල්සියස් අංශක ඍණ පහ
5-10 km | කිලෝමීටර් පහේ සිට දහය දක්වා
කි.මී. 300ක් | කිලෝමීටර් තුන් සියයක්
අඩි 6 අඟල් 2 | අඩි හය අඟල් දෙක
10-15 අතර | දහයත් පහළොවත් අතර
10-15ක් | දහය පහළොවක්
3-1 ක ජයක් | තුනට එකක ජයක්
2019/20 | දෙ දහස් දහනවය විස්ස
3/4 | තුන යට හතර
10.30ත් 11.30ත් අතර | දහයයි තිහත් එකොළහයි තිහත් අතර
2.50 ට වඩා | දෙකයි දශම පහයි බින්දුවට වඩා
1929 ට කතා කරන්න | එකයි නවයයි දෙකයි නවයට කතා කරන්න
1 1/2 පැය, 3/4 kg | පැය එකහමාර, කිලෝග්‍රෑම් තුන යට හතර
No. 25, 1990s, C++ | අංක විසි පහ, එක් දහස් නව සිය අනූ ගණන්, සී ප්ලස් ප්ලස්
2¾ | දෙකයි, තුන යට හතර
1½ පැය, පැය 2½ක්, ½ | පැය එකහමාර, පැය දෙකහමාරක්, භාගය
10.30 ට, 8.00ට, වේලාව 6.15 | දහයයි තිහට, අටට, වේලාව හයයි පහළොව
9.45 වන විට | නවයයි හතලිස් පහ වන විට
10.30කට, මීටර් 2.15 ට | දහයයි දශම තුනයි බින්දුවකට, මීටර් දෙකයි දශම එකයි පහට
8.30-9.30 අතර | අටයි තිහත් නවයයි තිහත් අතර
8.30 සිට 9.45 දක්වා | අටයි තිහේ සිට නවයයි හතලිස් පහ දක්වා
2.25-3.50 kg | කිලෝග්‍රෑම් දෙකයි දශම දෙකයි පහේ සිට තුනයි දශම පහයි බින්දුව දක්වා
12/05/24, 1.2.98 දින | දෙ දහස් විසි හතරේ මැයි දොළහ, එක් දහස් නව සිය අනූ අටේ පෙබරවාරි එක දින
901234567V | නවයයි බින්දුවයි එකයි දෙකයි තුනයි හතරයි පහයි හයයි හත වී
230V, Galaxy 5s | වෝල්ට් දෙ සිය තිහ, ගැලක්සි පහ එස්
119 අමතන්න, 1990 ට අමතා | එකයි එකයි නවය අමතන්න, එකයි නවයයි නවයයි බින්දුවට අමතා
1919 අංකය අමතන්න | එකයි නවයයි එකයි නවය අංකය අමතන්න
දුරකථන අංකය: 234 5678 | දුරකථන අංකය: දෙකයි තුනයි හතර, පහයි හයයි හතයි අට
දුරකථන 500ක්, අංක 125 | දුරකථන පන් සියයක්, අංක එක සිය විසි පහ
අංක 12345 | අංක එකයි දෙකයි තුනයි හතරයි පහ
ලකුණු 245/7ක් | කඩුලු හතකට ලකුණු දෙ සිය හතලිස් පහක්
ඉනිම 98/2 | ඉනිම කඩුලු දෙකකට ලකුණු අනූ අට
කඩුලු 5/32 | ලකුණු තිස් දෙකකට කඩුලු පහ
ලකුණු 8/10 | ලකුණු අට යට දහය
20/20, 50/50 | විස්සයි විස්ස, පනහයි පනහ
70%-30%, 40-60% අනුපාතය | සියයට හැත්තෑවට තිහ, සියයට හතලිහට හැට අනුපාතය
රු. 1 250 000, 25 000 | රුපියල් දොළොස් ලක්ෂ පනස් දහස, විසි පන් දහස
12 345 | දොළහ තුන් සිය හතලිස් පහ
III පරිච්ඡේදය, V කොටස, පරිච්ඡේදය IV | තුන් වන පරිච්ඡේදය, පස් වන කොටස, පරිච්ඡේදය හතර
X කිරණ | එක්ස් කිරණ
17 වැන්නේ, 47 දෙනාමත් | දහහත් වැන්නේ, හතලිස් හත් දෙනාමත්
2+3=5 | දෙක ධන තුන සමානයි පහ
011-2345678 | බින්දුවයි එකයි එක, දෙකයි තුනයි හතරයි පහයි හයයි හතයි අට
+94 77 123 4567 | ධන නවයයි හතර, හතයි හත, එකයි දෙකයි තුන, හතරයි පහයි හයයි හත
011 2 345 678 | බින්දුවයි එකයි එක, දෙක, තුනයි හතරයි පහ, හයයි හතයි අට
+94 (0) 77 123 4567 | ධන නවයයි හතර, හතයි හත, එකයි දෙකයි තුන, හතරයි පහයි හයයි හත
03:30 ප.ව. | පස්වරු තුනයි තිහ
මිනිත්තු 14:45 | මිනිත්තු දහහතරයි හතලිස් පහ
පැය 02:30 ක් | පැය දෙකයි තිහක්
0-5 හා 0-2 | බින්දුවේ සිට පහ දක්වා හා බින්දුවට දෙක
-5 - 10 | ඍණ පහේ සිට දහය දක්වා
රු. 50.00 - 60.00 | රුපියල් පනහේ සිට හැට දක්වා
2024.05.12-2024.05.15 | දෙ දහස් විසි හතරේ මැයි දොළහේ සිට දෙ දහස් විසි හතරේ මැයි පහළොව දක්වා
රු.\xa05, 10\u2009% | රුපියල් පහ, සියයට දහය
BBC, U.S.A. හා A9 | බී බී සී, යූ එස් ඒ හා ඒ නවය
Facebook, computer, YouTube | ෆේස්බුක්, කම්පියූටර්, යූටියුබ්
Googleහි New York | ගූගල්හි නිව් යෝර්ක්
Mahinda Dissanayake | මහින්ද දිස්සනායක
BREAKING NEWS, pdf | බ්‍රේකිං නිව්ස්, පී ඩී එෆ්
www.gov.lk | ඩබ්ලිව් ඩබ්ලිව් ඩබ්ලිව් ඩොට් ගව් ඩොට් එල් කේ
https://bbc.com/news?id=1 | බී බී සී ඩොට් කොම් ස්ලෑෂ් නිව්ස්
nimal_82@gmail.com | නිමල් අන්ඩර්ස්කෝර් අටයි දෙක ඇට් ජී මේල් ඩොට් කොම්
අම්මා &amp; තාත්තා &amp;amp; මම | අම්මා සහ තාත්තා සහ මම
**අද** <b>වැසි</b>[12] [බලන්න](http://a.lk/b) | අද වැසි බලන්න
"""


@pytest.mark.parametrize(("written", "said"), [row.split(" | ") for row in READINGS.strip().splitlines()])
def test_a_reading(written, said):
    assert verbalize(written) == said
    assert verbalize(f"ඔහු ({written}) කීවේය") == f"ඔහු ({said}) කීවේය"


@pytest.mark.parametrize("name", CLASSES)
def test_it_agrees_with_googles_tests(shared, name):
    rows = list(cases(shared, name))
    departures = {written for written, said in rows if verbalize(written) != said}
    assert departures == DEPARTURES.get(name, set())
    assert len(departures) <= 0.05 * len(rows)
    assert all(f"`{written}`" in (ROOT / "docs/reading.md").read_text() for written in departures)


def test_no_digit_is_left_in_the_news(shared):
    lines = (shared / "numbers/news_with_digits.txt").read_text(encoding="utf-8").splitlines()
    assert (len(lines), [line for line in map(spoken_form, lines) if re.search(r"\d", line)]) == (221, [])


def test_read_speech_is_untouched(shared):
    rows = (shared / "corpora/google_prompts.tsv").read_text(encoding="utf-8").splitlines()
    texts = [text for row in rows if not re.search(r"[\dA-Za-z]", text := row.split("\t")[-1])]
    assert (len(texts) > 2000, [text for text in texts if spoken_form(text) != text]) == (True, [])


@given(st.text("කනරුලයටදිීාැ්\u200d .,!?-:/()\n\t\xa0"))
def test_text_with_nothing_to_expand_is_untouched(text):
    assert spoken_form(text).replace(" ", "") == text.replace(" ", "")
    assert spoken_form(text) == text or re.search(r"[.!?]\)*[^\s.!?]", text)


_PIECES = [*"0123456789 .,:/-+%$^½²෧", "000", "2024", "ක්", " වන", "රු.", "ප.ව.", "km", " මැයි ", "pm", "A", "e"]
# Legacy text is left as it is. Its signs are keys, so they touch Latin letters and follow no Sinhala.
_SIGN = r"(?<![අ-ෟ])[^\d\sA-Za-zඅ-ෟ]"
_like_a_legacy_font = re.compile(f"{_SIGN}[A-Za-z]|[A-Za-z]{_SIGN}").search


@given(st.lists(st.sampled_from(_PIECES), max_size=30).map("".join))
def test_no_digit_is_ever_left(text):
    reader = Reader()
    assert not re.search(r"\d", reader.read(text)) or (reader.legacy and _like_a_legacy_font(text))


@pytest.mark.parametrize("text", ["0රු.km", "අංක 5යි,e", "අංක 5යි;e"])
def test_a_mark_after_a_sinhala_word_is_no_sign_of_a_legacy_font(text):
    reader = Reader()
    assert (re.findall(r"\d", reader.read(text)), reader.legacy) == ([], [])


def value_of(words):
    """Reads the words back, by the arithmetic that a listener does."""
    forms = ("alone", "stem", "multiplier")
    values = {row[form]: int(row["value"]) for row in word_table("numbers") for form in forms}
    parts = []
    for value in map(values.get, words.split()):
        smaller = 0
        while value >= 100 and parts and parts[-1] < value:
            smaller += parts.pop()
        parts.append(value * (smaller or 1))
    return sum(parts)


@given(st.integers(0, 10**13))
def test_a_number_reads_back(number):
    assert value_of(cardinal(number)) == number
    assert spoken_form(f"{number:,}") == cardinal(number)


@pytest.mark.parametrize(
    "unit",
    [
        "1",
        "1,",
        "1.",
        "1-",
        "1 ",
        "1/",
        "1:",
        "0 ",
        ",00",
        "$",
        "A.",
        " ",
        "ප.",
        *["a", "a.", "a@", "A", "[", "<p", "_", "ක.", '"', "<!--", "[a](", "ක\n"],
    ],
)
def test_a_long_run_is_read(unit):
    """Time that grew with the square of the length would make this take hours."""
    assert not re.search(r"\d", spoken_form(unit * 8000 + "1"))


def test_the_tables_are_as_training_text_is():
    for path in (ROOT / "sinhala_assets/text/words").glob("*.tsv"):
        text = path.read_text(encoding="utf-8")
        assert unicodedata.is_normalized("NFC", text), path
        assert [row for row in word_table(path.stem) if None in row] == []
    assert all(normalize(said) == said for said in map(verbalize, READINGS.splitlines()))


def test_normalize_spoken(cli, tmp_path):
    (text := tmp_path / "text.txt").write_bytes("අ\u0dcfවා 5ක්\r\n\r\nGoogle 2\nGoogle හා Meta".encode())
    assert cli("normalize", text) == (0, "ආවා 5ක්\r\n\r\nGoogle 2\nGoogle හා Meta", "")
    result = cli("normalize", "--spoken", text)
    assert result.out == "ආවා පහක්\r\n\r\nගූගල් දෙක\nගූගල් හා මීටා"
    assert "guessed: Google as ගූගල්, Meta as මීටා." in result.err
    (lexicon := tmp_path / "words.tsv").write_text("google\tගූගල්\nMeta\tමෙටා\n", encoding="utf-8")
    assert cli("normalize", text, "--lexicon", lexicon) == (0, "ආවා පහක්\r\n\r\nගූගල් දෙක\nගූගල් හා මෙටා", "")


def test_the_lexicon_comes_first_and_matches_whole_words(tmp_path):
    pairs = "WHO\tලෝක සෞඛ්‍ය සංවිධානය\n119\tඑකයි එකයි නවය\nNew\tනව\nNew York\tනිව් යෝක්\nමම\tමං\nC++\tසී ප්ලස්\n"
    (path := tmp_path / "words.tsv").write_text(pairs, encoding="utf-8")
    said = spoken_form("WHO who 119 1190 New  Yorkහි New මම මමත් C++ට", read_lexicon(path))
    assert said == "ලෝක සෞඛ්‍ය සංවිධානය හූ එකයි එකයි නවය එක් දහස් එක සිය අනූව නිව් යෝක්හි නව මං මමත් සී ප්ලස් ට"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", ["\t", ",", ";", "|", " = ", " "])
@pytest.mark.parametrize("top", ["", "My words\n\n", "word{}reading\n", "වචනය{}උච්චාරණය\n# a comment\n"])
def test_a_lexicon_as_people_save_it(tmp_path, encoding, separator, top):
    wanted = {"New York": "නිව් යෝක්", "TV": "ටීවී"}
    rows = "\n".join(separator.join(pair) + "\n" for pair in wanted.items())
    (path := tmp_path / "words").write_text(top.format(separator) + rows, encoding=encoding, newline="\r\n")
    assert read_lexicon(path).readings == wanted


@given(st.dictionaries(st.text('aB1"#,;|=ක', min_size=1), st.sampled_from([*SENTENCES, '"ක', "ක|ම;ම=ම"])))
def test_a_written_lexicon_reads_back(tmp_path_factory, readings):
    path = tmp_path_factory.getbasetemp() / "lexicon.tsv"
    path.write_text(Lexicon(readings).as_text(), encoding="utf-8")
    assert read_lexicon(path).readings == readings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("TV\tටීවී\nradio\n", "line 2 is not a word and its reading"),
        ("TV\tටීවී\nradio\treydio\n", "line 2 is not a word and its reading"),
        ("TV\tටීවී\nTV\tරූපවාහිනිය\n", "line 2 gives TV a second reading"),
        ("just words\n", "has no word with a reading"),
        ("x" * 101 + "\tටීවී\n", "over the limit of 100"),
    ],
)
def test_a_bad_lexicon_is_refused(tmp_path, text, cause):
    (path := tmp_path / "words.tsv").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        read_lexicon(path)


def test_a_space_does_not_part_sinhala_phrases(tmp_path):
    (path := tmp_path / "words.txt").write_text("zoom සූම්\nශ්‍රී ලංකා සිරි ලංකා\n", encoding="utf-8")
    with pytest.raises(UserError, match=r"line 2 .* a tab"):
        read_lexicon(path)
