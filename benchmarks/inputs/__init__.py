"""Starting from an agent, a prior reward or a dataset, and deploying the result."""
