"""The reward model: its networks, its training, and the reward that it gives the agent."""
