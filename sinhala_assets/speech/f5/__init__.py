"""A voice of your own: an F5-TTS model that copies a reference clip. Speaking with it imports torch."""
