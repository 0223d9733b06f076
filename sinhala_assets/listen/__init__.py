"""A speech recogniser that learns from the corpus itself. It takes samples and text, and knows no layout."""
