"""Queries, ranking, duplicates and exports: all that reads an index and never writes to it."""
