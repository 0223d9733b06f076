"""Fine-tuning: the trainer, its process, its saves, and what a fine-tune was trained on."""
