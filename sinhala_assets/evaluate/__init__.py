"""Measures and compares saved models on held-out clips."""
