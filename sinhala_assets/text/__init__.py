"""Sinhala text: documents, repairs, reading aloud, phonemes and vocabs."""
