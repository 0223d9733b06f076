"""Helps a person to make recordings: what to read, and where the takes are kept."""
