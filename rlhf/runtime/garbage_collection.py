"""Garbage collector settings for the processes that rlhf owns: commands and their children."""

import gc

_ALLOCATION_THRESHOLD = 20_000  # Python 3.11's default is 700


def raise_collection_threshold() -> None:
    """Collect less often, since imports allocate many objects and almost none become garbage."""
    gc.set_threshold(_ALLOCATION_THRESHOLD)
