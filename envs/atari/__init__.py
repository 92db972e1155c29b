"""Atari presets: observed as pixels, and recorded as they are played."""
