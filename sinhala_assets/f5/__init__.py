"""F5-TTS: its architecture, the conversion, and the bridge to the f5-tts package."""
