"""Measures, hears and judges each utterance, and obeys the user's decisions. Only hearing needs torch."""
