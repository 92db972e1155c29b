"""MuJoCo presets: observed as vectors, and rendered from their joint positions."""
