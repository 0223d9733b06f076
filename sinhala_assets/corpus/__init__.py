"""Transcripts with their recordings. Nothing here needs torch or f5-tts."""
