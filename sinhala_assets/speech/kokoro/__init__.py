"""The ready voice: Kokoro-82M, with a Hindi speaker's style, reading Sinhala phonemes in onnxruntime."""
