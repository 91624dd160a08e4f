"""Sums over shards, in three ways: threads, disk and Dask. Knows nothing of what is summed."""
