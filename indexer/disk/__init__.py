"""Where things are: how a path is spelled, where the index and the cache live, and writing a file whole."""
