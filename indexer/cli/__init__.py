"""The command line: arguments and presentation. It calls nothing but the public API."""

from indexer.cli.app import main

__all__ = ["main"]
