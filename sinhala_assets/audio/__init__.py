"""Reads, measures and prepares audio samples."""
