"""One module for each asset, with its checks and its page."""
