"""Names that several packages share. An asset's name is also its folder's."""

UPSTREAM = "indicf5_upstream"
CORPUS = "sinhala_corpus"
RECORDINGS = "sinhala_recordings"
REFERENCE = "q4nx_reference"

SNAPSHOT = "indicf5_snapshot"
VOCAB = "sinhala_vocab"
CHECKPOINT = "ema_checkpoint"
Q4NX = "q4nx_model"
REPORT = "q4nx_validation_report"
PAIR_REPORT = "q4nx_pair_report"
SEGMENTS = "corpus_segments"
LISTENER = "sinhala_listener"
AUDIT = "corpus_audit"
DATASET = "training_dataset"
FINETUNED = "finetuned_model"
EVALUATION = "voice_evaluation"
VOICE = "sinhala_voice"

# Each group is in the order in which it is built.
TO_CHECKPOINT = (SNAPSHOT, VOCAB, CHECKPOINT)
CONVERSION = (*TO_CHECKPOINT, Q4NX, REPORT)
AUDITING = (SEGMENTS, LISTENER, AUDIT)
TRAINING = (*AUDITING, DATASET, FINETUNED, EVALUATION, VOICE)
CONVERSION_JOB = "convert_indicf5"
# The assets that have a page.
REPORTS = (SEGMENTS, AUDIT, EVALUATION, REPORT, PAIR_REPORT)

LAYOUTS = (
    "auto", "pipe", "tab", "semicolon", "comma", "festival", "id_text", "sentences", "whole_file", "json",
    "nemo", "xlsx", "parquet", "kaldi", "srt", "vtt", "audacity", "elan", "whisper", "label_studio",
)  # fmt: skip


FLAVOURS = ("q4_1", "q4_0")
ORDERS = ("bands", "columns")

# A stand-in's header has to equal IndicF5's, so its label is a file beside it.
STAND_IN_MARKER = "STAND-IN.txt"
STAND_IN_NOTICE = (
    "These weights are a stand-in for IndicF5: its layout, with random values. They are no voice."
)


WEIGHTS = "model.safetensors"
VOCAB_FILE = "vocab.txt"
ARCHITECTURE = "architecture.yaml"
MODEL_FILES = (WEIGHTS, VOCAB_FILE, ARCHITECTURE)


MEL = "mel"
DEFAULT_LISTENER = "openai/whisper-tiny"
READY_VOICE = "hf://onnx-community/Kokoro-82M-v1.0-ONNX"
API_KEY_VARIABLE = "SINHALA_ASSETS_API_KEY"
