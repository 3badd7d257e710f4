"""What the environment decides: telemetry opt-outs, and where data and caches live."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every worker imports this module, so it imports next to nothing itself.
if TYPE_CHECKING:
    from pathlib import Path


def opt_out_of_telemetry() -> None:
    """Runs on `import indexer`, before any library that would report home."""
    for name in ("OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ[name] = "1"


DATA_VARIABLE = "WIN_PD_OVERRIDE_LOCAL_APPDATA" if sys.platform == "win32" else "XDG_DATA_HOME"


def data_folder() -> Path:
    """Holds what cannot be made again: the default index, and the `basic` model of earlier releases."""
    return _in_home("user_data_path", DATA_VARIABLE)


def cache_folder() -> Path:
    """Holds converted models, which are safe to delete."""
    return _folder_from("INDEXER_CACHE") or _in_home("user_cache_path", "INDEXER_CACHE")


def default_index_folder() -> Path:
    return _folder_from("INDEXER_INDEX") or _in_home("user_data_path", "INDEXER_INDEX") / "index"


def is_default_index(folder: Path) -> bool:
    from indexer.report.errors import PathError

    try:
        return folder == default_index_folder()
    except PathError:
        return False


def _in_home(kind: str, variable: str) -> Path:
    """A container's user may have neither a HOME nor an entry in /etc/passwd."""
    import platformdirs

    from indexer.report.errors import PathError

    try:
        folder: Path = getattr(platformdirs, kind)("indexer", appauthor=False)
    except RuntimeError as error:
        remedy = f"Set HOME or {variable} to a folder's full path."
        raise PathError(f"This user has no home folder. {remedy}") from error
    return folder


def _folder_from(variable: str) -> Path | None:
    from pathlib import Path

    value = os.environ.get(variable)
    return Path(os.path.expanduser(value)).absolute() if value else None
