import subprocess
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinhala_assets import normalize
from sinhala_assets.text import normalize as module
from sinhala_assets_tests.support import PROGRAM, SENTENCES

ZWJ, AL = "\u200d", "\u0dca"


@pytest.mark.parametrize(
    ("typed", "repaired"),
    [
        ("ක\u0dd9\u0dcf\u0dca", "කෝ"),
        ("අ\u0dcf අ\u0dd0 අ\u0dd1 උ\u0ddf ඍ\u0dd8 ඏ\u0ddf එ\u0dca එ\u0dd9 ඔ\u0ddf", "ආ ඇ ඈ ඌ ඎ ඐ ඒ ඓ ඖ"),
        ("ව\u0dd9\u0dd9 ක\u0dd8\u0dd8", "වෛ කෲ"),
        ("ක\u0dcf\u0dcf\u0dcf න\u0dca\u0dca", "කා න්"),
        ("\ufeffක\xadම\u200bල\u200c\x07\xa0ය", "කමල ය"),
        (f"ක{AL}{ZWJ}{ZWJ}ර ක{ZWJ}ම", f"ක{AL}{ZWJ}ර කම"),
        (f"ශ\u0dd3{AL}{ZWJ}ර", f"ශ{AL}{ZWJ}ර\u0dd3"),
        (f"ප\u0dda{AL}{ZWJ}රම", f"ප{AL}{ZWJ}ර\u0ddaම"),
        (f"ප\u0dda{ZWJ}{AL}{ZWJ}රම", f"ප{AL}{ZWJ}ර\u0ddaම"),
        (f"ව\u0dda{ZWJ}ය", "ව\u0ddaය"),
        ("\u0dd9ක\u0dcfළඹ", "කොළඹ"),
        ("ක\u0dd9\u200b\u0dcf", "කො"),
    ],
)
def test_repairs(typed, repaired):
    assert normalize(typed) == repaired


@pytest.mark.parametrize(
    "text",
    [
        *SENTENCES,
        f"ක{AL}{ZWJ}ෂ ද{ZWJ}{AL}ධ කර{AL}{ZWJ}ම",
        "ණන ළල ඛක 2024 Colombo\tකෙම\r\n",
        "කා\u0dd9ල",  # කොල or කාලෙ: reported, not guessed
        "\u0dd9ක\u0dd9ම",
    ],
)
def test_text_that_is_sound_or_ambiguous_is_left(text):
    assert normalize(text) == text


damaged = st.text(
    "කරයඅඑඋඔඍ \xa0a\u200b\u0301\u0d82\u0dcf\u0dd0\u0dd2\u0dd8\u0dda\u0ddf" + (AL + ZWJ + "\u0dd9") * 3
)


@settings(max_examples=1500)
@given(damaged | st.text())
def test_nothing_is_left_to_repair(text):
    once = normalize(text)
    assert normalize(once) == once == normalize(unicodedata.normalize("NFD", text))
    # The quick look that skips sound rows must not skip any that a repair would change.
    assert all(mend(once) == once for mend in module._REPAIRS.values())


def test_real_prompts_are_untouched(shared):
    text = (shared / "corpora/google_prompts.tsv").read_text(encoding="utf-8")
    assert normalize(text) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_keeps_lines_as_they_are(encoding):
    typed = "1\tඅ\u0dcfව\r\n\nක\u0dcf\u0dcf".encode(encoding)
    assert subprocess.check_output([*PROGRAM, "normalize"], input=typed).decode() == "1\tආව\r\n\nකා"


def test_the_command_names_a_line_that_does_not_decode(cli, tmp_path):
    (tmp_path / "in.txt").write_bytes("ක\n".encode() + b"\xff\n")
    result = cli("normalize", tmp_path / "in.txt")
    assert result.status == 1
    assert "in.txt: line 2" in result.err
