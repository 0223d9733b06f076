"""What all assets share: the run's state, checks, metadata and launching."""
