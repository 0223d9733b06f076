"""The only Dagster code: thin wrappers round the steps in `pipeline`."""
