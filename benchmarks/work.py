"""The work folder, where all that is slow to make is kept between runs."""

import shutil
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
DEFAULT_WORK = REPOSITORY / ".bench"


class BenchmarkError(Exception):
    """A measurement cannot be made, or a run did not do its work. The message gives cause and remedy."""


def kept(folder: Path, fill: Callable[[Path], object], *, anew: bool = False) -> Path:
    """Fills the folder unless an earlier run finished doing so. It is made in place, for what cannot move."""
    finished = folder.with_name(f"{folder.name}.done")
    if anew or not (finished.exists() and folder.is_dir()):
        finished.unlink(missing_ok=True)
        fill(emptied(folder))
        finished.touch()
    return folder


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder
