"""Looking through a library: its photos by rank, the filters that words may mean, and its files as they are.

What is costly to work out is kept until the index's `revision` changes.
"""

from pathlib import Path

from indexer.browse.files import Files
from indexer.browse.glances import Glances
from indexer.browse.revision import Revisions
from indexer.browse.suggestions import Suggestions
from indexer.browse.windows import Windows


class Browser:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        revisions = Revisions(folder)
        self.files, self.glances = Files(folder, revisions), Glances(folder, revisions)
        self.windows, self.suggestions = Windows(folder, revisions), Suggestions(folder, revisions)
