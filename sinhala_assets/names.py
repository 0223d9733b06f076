"""Names that several packages share. An asset's name is also its folder's."""

UPSTREAM, CORPUS, REFERENCE = "indicf5_upstream", "sinhala_corpus", "q4nx_reference"
RECORDINGS, LISTENER, AUDIT = "sinhala_recordings", "sinhala_listener", "corpus_audit"
SNAPSHOT, VOCAB, CHECKPOINT = "indicf5_snapshot", "sinhala_vocab", "ema_checkpoint"
Q4NX, REPORT, PAIR_REPORT = "q4nx_model", "q4nx_validation_report", "q4nx_pair_report"
DATASET, FINETUNED, VOICE = "training_dataset", "finetuned_model", "sinhala_voice"
EVALUATION = "voice_evaluation"
CONVERSION = (SNAPSHOT, VOCAB, CHECKPOINT, Q4NX, REPORT)
# The assets that have a page.
REPORTS = (AUDIT, EVALUATION, REPORT, PAIR_REPORT)

LAYOUTS = (
    "auto", "pipe", "tab", "semicolon", "comma", "festival", "id_text", "sentences", "whole_file", "json",
    "nemo", "xlsx", "parquet", "kaldi", "srt", "vtt", "audacity", "elan", "whisper", "label_studio",
)  # fmt: skip


FLAVOURS, ORDERS = ("q4_1", "q4_0"), ("bands", "columns")

# A stand-in's header has to equal IndicF5's, so its label is a file beside it.
STAND_IN_MARKER = "STAND-IN.txt"
STAND_IN_NOTICE = (
    "These weights are a stand-in for IndicF5: its layout, with random values. They are no voice."
)


WEIGHTS, VOCAB_FILE, ARCHITECTURE = MODEL_FILES = ("model.safetensors", "vocab.txt", "architecture.yaml")


MEL, DEFAULT_LISTENER = "mel", "openai/whisper-tiny"
READY_VOICE = "hf://onnx-community/Kokoro-82M-v1.0-ONNX"
API_KEY_VARIABLE = "SINHALA_ASSETS_API_KEY"
