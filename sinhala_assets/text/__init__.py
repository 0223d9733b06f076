"""Sinhala transcripts, their safe repairs, and the vocab."""
