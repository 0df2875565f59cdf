"""Threads and Dask, messages, argument checks, and what a model file may hold."""
