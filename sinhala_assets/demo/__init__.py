"""The stand-in for IndicF5, and the demo's corpus."""
