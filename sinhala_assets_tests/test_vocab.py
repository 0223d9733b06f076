import pytest
from hypothesis import given
from hypothesis import strategies as st

from sinhala_assets import UserError, normalize
from sinhala_assets.model.f5 import f5_module
from sinhala_assets.text.tokens import SINHALA, f5_tokens
from sinhala_assets.text.vocab import donor_table, donors, read_vocab
from sinhala_assets_tests.support import SENTENCES


def f5_tokenizer(path):
    return f5_module("model.utils").get_tokenizer(str(path), "custom")[0]


@given(st.text("කමර්‍ාී ab1.;“”‘’é—中国行长不一〇あ한😀") | st.text())
def test_tokens_are_what_f5_tts_looks_up(text):
    text = normalize(text)
    theirs = f5_module("model.utils").convert_char_to_pinyin([text])[0]
    assert [token for token in f5_tokens(text) if token != " "] == [token for token in theirs if token != " "]


@pytest.fixture
def build(cli, tmp_path):
    def run(lines, *flags):
        (tmp_path / "corpus.txt").write_text("\n".join(lines), encoding="utf-8")
        result = cli(
            "vocab", tmp_path / "corpus.txt", "--output", tmp_path / "out/vocab.txt", "--json", *flags
        )
        return result, tmp_path / "out/vocab.txt"

    return run


def test_base_then_sinhala_then_the_corpus(build, stand_in):
    base = stand_in / "checkpoints/vocab.txt"
    result, path = build([*SENTENCES, "“ක”; € é"], "--base-vocab", base)
    assert result.json == {"rows": 5, "tokens": 2638, "added": [*SINHALA, "é", "€"]}
    assert path.read_bytes().startswith(base.read_bytes())
    assert list(f5_tokenizer(path)) == read_vocab(path).tokens


def test_the_real_base_vocab(cli, shared, tmp_path):
    base = shared / "indicf5/vocab.txt"
    result = cli("vocab", "--base-vocab", base, "--output", tmp_path / "v", "--json")
    assert (result.json["tokens"], result.err) == (2636, "")
    tokens = f5_tokenizer(tmp_path / "v")
    assert (len(tokens), tokens[""], tokens["\u200d"], tokens["\u0d81"]) == (2636, 1700, 2391, 2545)
    assert all(donors(letter, tokens) for letter in SINHALA if letter.isalpha())


def test_a_letters_index_never_moves(build):
    small = f5_tokenizer(build(["කම"])[1])
    large = f5_tokenizer(build([*SENTENCES, "ක #1 abc"])[1])
    assert small.items() < large.items()
    assert (small[" "], "\u200d" in small, "?" in small, len(SINHALA)) == (0, True, True, 91)


def test_every_sinhala_letter_has_a_row_of_donors():
    assert tuple(donor_table()) == SINHALA
    assert donors("ක", {"ಕ", "క", "क"}) == ["ಕ"]
    assert donors("ක", {"క", "क"}) == ["క"]


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (" \nක\nම", "line 3 has no final newline", "End the file"),
        (" \nක\nක\n", "line 3 is a duplicate of line 2", "Remove the duplicate"),
        ("\ufeff \nක\n", "line 1 starts with a BOM", "without a BOM"),
        ("ක\n \n", "line 1 is not a single space", "space first"),
    ],
)
def test_each_trap_is_named(tmp_path, content, cause, remedy):
    (tmp_path / "v").write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=f"{cause}.*{remedy}"):
        read_vocab(tmp_path / "v")


def test_crlf_and_odd_tokens_are_read_as_f5_tts_reads_them(tmp_path):
    (tmp_path / "v").write_bytes(" \r\n\r\n\x85\r\n\u2028\r\n\x0c\r\nක\r\n".encode())
    assert read_vocab(tmp_path / "v").tokens == list(f5_tokenizer(tmp_path / "v"))


def test_the_stock_vocab_gets_a_warning(build):
    from importlib.resources import files

    result, _ = build(SENTENCES, "--base-vocab", files("f5_tts") / "infer/examples/vocab.txt")
    assert result.status == 0
    assert "none of the donor scripts" in result.err


def test_the_output_is_never_an_input(cli, stand_in):
    base = stand_in / "checkpoints/vocab.txt"
    assert "one of the inputs" in cli("vocab", "--base-vocab", base, "--output", base).err
