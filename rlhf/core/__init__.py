"""Shared types and pure functions. Nothing here imports torch or a simulator."""
