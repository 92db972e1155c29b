"""Tasks. Each kind has a task class, an `env`, a `vector_env` and a `rendering` module."""
