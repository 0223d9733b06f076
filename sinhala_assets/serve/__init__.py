"""The speech API, and the pages on which people listen and decide."""
