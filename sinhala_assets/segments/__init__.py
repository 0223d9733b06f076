"""Finds the clip of each transcript row, and cuts long recordings into sentences."""
