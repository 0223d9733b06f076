"""The assets' names, which are also the names of their folders, and the names of the layouts."""

UPSTREAM, CORPUS, REFERENCE = "indicf5_upstream", "sinhala_corpus", "q4nx_reference"
RECORDINGS, AUDIT = "sinhala_recordings", "corpus_audit"
SNAPSHOT, VOCAB, CHECKPOINT = "indicf5_snapshot", "sinhala_vocab", "ema_checkpoint"
Q4NX, REPORT, PAIR_REPORT = "q4nx_model", "q4nx_validation_report", "q4nx_pair_report"
DATASET, FINETUNED, VOICE = "training_dataset", "finetuned_model", "sinhala_voice"
EVALUATION = "voice_evaluation"
CONVERSION = (SNAPSHOT, VOCAB, CHECKPOINT, Q4NX, REPORT)

LAYOUTS = (
    "auto", "pipe", "tab", "semicolon", "comma", "festival", "id_text", "sentences", "whole_file", "json",
    "nemo", "xlsx", "parquet", "kaldi", "srt", "vtt", "audacity",
)  # fmt: skip
