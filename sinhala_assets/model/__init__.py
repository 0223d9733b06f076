"""The F5 architecture, f5-tts's model and the vocoder."""
