"""Reads the numbers in a sentence by their context."""
