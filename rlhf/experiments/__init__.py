"""Parameter sweeps on Dask, and reports that compare finished runs."""
