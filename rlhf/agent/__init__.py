"""Agents: one protocol, and adapters for stable-baselines3's algorithms."""
