"""The data folder: builds, their records, the `current` link, retention and the marks of runs."""
