"""The training dataset: its split, its prepared clips, and f5-tts's Arrow files."""
