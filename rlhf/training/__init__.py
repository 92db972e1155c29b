"""The training loop, and what connects its parts to the database."""
