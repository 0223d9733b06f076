"""Transcripts with their recordings. Only listening needs torch, and nothing here needs f5-tts."""
