"""FastFlowLM's q4nx files: the codec, packing, and comparison with a reference."""
