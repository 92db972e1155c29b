"""The processes around training: its supervisor, the web server, and the workers that render."""
