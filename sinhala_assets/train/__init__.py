"""Fine-tuning: the trainer, its process, its checkpoints, and what a fine-tune was trained on."""
