"""Building blocks that the agent's and the reward model's networks share."""
