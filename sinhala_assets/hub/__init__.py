"""The Hugging Face Hub, and upstream's files."""
