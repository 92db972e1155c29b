"""Reward ensembles. The built-ins evaluate all their members in one batch."""
