"""The phonemes that the listener tells apart, each written as one Sinhala letter."""

import re

from sinhala_assets.text.phonemes import as_spelt, usual_letters

# Stored listeners number their classes in this order.
VOWELS = "අආඇඈඉඊඋඌඑඒඔඕ"
CONSONANTS = "කගඟචජඤටඩඬතදනඳපබමඹයරලවසශහෆං"
PHONEMES = VOWELS + CONSONANTS
# Stands for a word in another script, whose phonemes are not known.
ANY = "*"
# Phonemes that are easily heard as each other.
ALIKE = (
    "අආ", "ඇඈ", "ඉඊ", "උඌ", "එඒ", "ඔඕ",
    "අඇ", "අඑ", "ඇඑ", "ඉඑ", "උඔ", "ංන", "ංම", "ඳද", "ඟග", "ඹබ", "ඬඩ", "සශ",
)  # fmt: skip
_between_foreign_words = re.compile(r"[^\W_\u0d80-\u0dff]+").split


def listener_phonemes(text: str) -> str:
    """Returns a text's phonemes as they are spelt. The listener learns how its own reader says them."""
    pieces = _between_foreign_words(text.replace("\u200d", "").replace(ANY, ""))
    return ANY.join(usual_letters(as_spelt(piece)) for piece in pieces)
