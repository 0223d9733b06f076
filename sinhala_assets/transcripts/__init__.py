"""Reads transcripts, in any layout, as utterances. It knows nothing of their audio."""
