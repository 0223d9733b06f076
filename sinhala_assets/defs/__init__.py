"""The Dagster code: one module for each asset, and the resource, checks and automation that they share."""
