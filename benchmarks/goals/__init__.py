"""The goal suite: behaviors that a person might ask of the preset robots."""
