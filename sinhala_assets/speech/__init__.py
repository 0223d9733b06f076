"""`Voice`, its sampler and reference clip, and the exported voice folder."""
