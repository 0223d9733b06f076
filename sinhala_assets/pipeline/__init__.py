"""What each asset is made from, how it is written and checked, and when. No Dagster here."""
