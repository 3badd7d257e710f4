"""Photo search by meaning, from a build that no file can stop.

index = Index()
index.build("~/photos")
for hit in index.search("a dog on a beach"):
    print(hit.score, hit.path)
"""

from indexer.disk import environment

__version__ = "0.2.0"

__all__ = [
    "AddReport",
    "Answer",
    "BackupReport",
    "Build",
    "BuildDetails",
    "BuildReport",
    "BusyError",
    "CheckReport",
    "ClusterError",
    "DeviceError",
    "DuplicateFile",
    "DuplicateGroup",
    "ExportReport",
    "Facet",
    "Facets",
    "FileReport",
    "ForgetReport",
    "Found",
    "Hit",
    "Hits",
    "Index",
    "IndexerError",
    "ModelChoice",
    "ModelError",
    "NoIndexError",
    "PathError",
    "Progress",
    "QuarantinedFile",
    "ReleaseReport",
    "RelocateReport",
    "ResourceError",
    "Root",
    "SharedPair",
    "Status",
    "StoppedError",
    "StorageError",
    "StrictError",
    "UsageError",
    "VideoProgress",
    "__version__",
]

environment.opt_out_of_telemetry()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from indexer.index import Index
    from indexer.report.errors import *  # noqa: F403
    from indexer.report.results import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Loads the API on first use: every worker imports this package, and needs none of it."""
        from importlib import import_module

        if name in __all__:
            home = "report.errors" if name.endswith("Error") else "report.results"
            return getattr(import_module("indexer.index" if name == "Index" else f"indexer.{home}"), name)
        raise AttributeError(f"module 'indexer' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
