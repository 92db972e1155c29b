"""Recorded episodes: Minari datasets, their frames, and the task of a run that labels one."""
