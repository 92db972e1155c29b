"""Where transitions come from, and the buffer from which clips are cut."""
