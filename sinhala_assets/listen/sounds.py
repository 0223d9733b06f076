"""Turns Sinhala text into the sounds that are said, and sounds back into letters."""

import re

# Each sound is written as one letter. Letters that are said alike are one sound.
VOWELS, CONSONANTS = "අආඇඈඉඊඋඌඑඒඔඕ", "කගඟචජඤටඩඬතදනඳපබමඹයරලවසශහෆං"
SOUNDS = VOWELS + CONSONANTS
# Stands for a word in another script, whose sounds are not known.
ANY = "*"
# Sounds that are easily heard as each other.
ALIKE = (
    "අආ", "ඇඈ", "ඉඊ", "උඌ", "එඒ", "ඔඕ",
    "අඇ", "අඑ", "ඇඑ", "ඉඑ", "උඔ", "ංන", "ංම", "ඳද", "ඟග", "ඹබ", "ඬඩ", "සශ",
)  # fmt: skip
_SIGNS = dict(zip(VOWELS, ("", *"ාැෑිීුූෙේොෝ"), strict=True))
_SAID_AS = {
    **dict(zip("ඛඝඞඡඣඦඥඨඪණථධඵභළෂඃඁ", "කගංචජජඤටඩනතදපබලශහං", strict=True)),
    **{sign: vowel for vowel, sign in _SIGNS.items() if sign},
    **{"ෘ": "රඋ", "ෲ": "රඌ", "ෛ": "අයඉ", "ෞ": "අවඋ", "ෟ": "ලඋ", "ෳ": "ලඌ", "්": ""},
    **{"ඍ": "රඉ", "ඎ": "රඊ", "ඏ": "ලඉ", "ඐ": "ලඊ", "ඓ": "අයඉ", "ඖ": "අවඋ"},
}
# A consonant with no vowel sign and no al-lakuna carries the vowel අ.
_with_inherent_vowel = re.compile("([ක-ෆ])(?![්ා-ෟෲෳ])").sub
_foreign = re.compile(r"[^\W_\u0d80-\u0dff]+").sub
_syllable = re.compile(f"([{CONSONANTS[:-1]}])([{VOWELS}]?)").sub


def sounds_of(text: str) -> str:
    text = _foreign(ANY, text.replace("\u200d", "").replace(ANY, ""))
    said = "".join(_SAID_AS.get(letter, letter) for letter in _with_inherent_vowel(r"\1අ", text))
    return "".join(sound for sound in said if sound in SOUNDS or sound == ANY)


def as_letters(sounds: str) -> str:
    """Spells sounds as Sinhala, for people to read."""
    return _syllable(lambda found: found[1] + _SIGNS.get(found[2], "්"), sounds)
