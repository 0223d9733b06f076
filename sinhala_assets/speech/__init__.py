"""`Voice`, and the two kinds of model behind it. It knows no data folder, corpus or training."""
