"""Chooses a data folder's checkpoint and reference clip, and writes them as a voice folder."""
