"""Plots, tables and pages. Users' text goes into them as text, never as markup."""
