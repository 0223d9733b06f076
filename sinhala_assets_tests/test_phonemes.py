"""Letters to phonemes, `normalize --phonemes`, and phonemes in a lexicon."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError
from sinhala_assets.text.lexicon import read_lexicon
from sinhala_assets.text.phonemes import PHONEMES, as_spelt, as_syllables, phonemes_of, usual_letters
from sinhala_assets.text.tokens import SINHALA


@pytest.mark.parametrize(
    ("word", "said"),
    {
        "මම": "m a m ə",
        "කරනවා": "k ə r ə n ə w a",
        "සහ": "s a h a",
        "හොඳයි": "h o ⁿd a y",
        "ශ්‍රී": "ʃ r iː",
        "ප්‍රඥාව": "p r a k ɲ aː w ə",
        "කෘෂි": "k r u ʃ i",
        "බෞද්ධ": "b a w d d ə",
        "සිංහල": "s i ŋ h ə l ə",
    }.items(),
)
def test_a_word_is_said_by_its_letters_and_context(word, said):
    assert " ".join(phonemes_of(word)) == " ".join(phonemes_of(word.replace("\u200d", ""))) == said


@given(st.text(st.sampled_from([*SINHALA, "\u200d"]), max_size=12))
def test_any_letters_give_known_phonemes(word):
    assert set(phonemes_of(word)) <= set(PHONEMES)
    letters = usual_letters(as_spelt(word))
    assert usual_letters(as_spelt(as_syllables(letters))) == letters


def test_the_table_fits_the_lexicon_that_it_was_learnt_from(shared):
    """benchmarks/phonemes.py measures unseen words. This shows a table that no longer fits the code."""
    lexicon = defaultdict(set)
    for line in (shared / "corpora/google_lexicon_half.tsv").read_text().splitlines()[::10]:
        word, said = line.split("\t")
        lexicon[word].add(tuple(said.split()))
    assert sum(phonemes_of(word) in said for word, said in lexicon.items()) > 0.9 * len(lexicon)


def test_the_command_keeps_the_lines_and_takes_a_lexicon(cli, tmp_path):
    (text := tmp_path / "text.txt").write_bytes("මම, 2ක්.\r\n\r\nමම Kandy தமிழ்".encode())
    (words := tmp_path / "words.tsv").write_text("මම\t/m ə m a:/\nKandy\tk æ n ɖ i\nමම\tm a m\n")
    plain = cli("normalize", "--phonemes", text)
    assert (plain.out.splitlines()[:2], "left out: த, ம" in plain.err) == (["m a m ə | d e k a k", ""], True)
    own = cli("normalize", "--phonemes", "--lexicon", words, text).out
    assert own == "m ə m aː | d e k a k\r\n\r\nm ə m aː | k æ n ɖ i"
    assert cli("normalize", "--lexicon", words, text).out.endswith("මම කැන්ඩි தமிழ்"), "for a model of letters"


def test_phonemes_survive_an_export_and_a_wrong_one_is_named(tmp_path):
    (words := tmp_path / "words.txt").write_text("කර /k a r ə/\n")
    words.write_text(read_lexicon(words).as_text())
    assert read_lexicon(words).own_phonemes("කර") == ("k", "a", "r", "ə")
    words.write_text("කර\t/k a x ə/\n")
    with pytest.raises(UserError, match="line 1 has a symbol that is no phoneme"):
        read_lexicon(words)
