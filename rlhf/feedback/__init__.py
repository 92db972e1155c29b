"""Getting labels: which pairs to ask about, when, and of whom."""
