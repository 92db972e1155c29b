"""Copying data between runs, databases and export directories."""
