"""From an upstream snapshot to a Sinhala vocab and a verified EMA checkpoint."""
