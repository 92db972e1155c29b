"""From what a user names to what a run uses: its settings, task and components."""
