"""SQL for each entity. Functions run in the caller's transaction."""
