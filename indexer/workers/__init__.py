"""Guarded child processes. Knows nothing of photos."""
