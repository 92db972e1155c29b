"""Using what a run has stored: its agent, reward model, clips and metrics."""
