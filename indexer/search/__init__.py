"""`searcher` takes a `query` through `embedder`, `filters`, `scoring` and `ranking` to `hits`."""
