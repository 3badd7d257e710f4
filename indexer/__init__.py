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
    "Command",
    "Copy",
    "DeviceError",
    "DuplicateFile",
    "DuplicateGroup",
    "ExportReport",
    "Facet",
    "Facets",
    "FileReport",
    "FilterRow",
    "ForgetReport",
    "Found",
    "Glance",
    "Hit",
    "Hits",
    "ImportReport",
    "Index",
    "IndexerError",
    "Label",
    "Message",
    "ModelChoice",
    "ModelError",
    "Month",
    "NoIndexError",
    "Option",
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
    "Suggestion",
    "Tables",
    "UsageError",
    "VideoProgress",
    "Window",
    "__version__",
    "json_form",
]

environment.opt_out_of_telemetry()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from indexer.index import Index
    from indexer.report.errors import *  # noqa: F403
    from indexer.report.messages import Command, Message, Option
    from indexer.report.results import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Loads the API on first use: every worker imports this package, and needs none of it."""
        from importlib import import_module

        if name in __all__:
            homes = ["index"] if name == "Index" else ["report.messages", "report.errors", "report.results"]
            modules = (import_module(f"indexer.{home}") for home in homes)
            return next(getattr(module, name) for module in modules if hasattr(module, name))
        raise AttributeError(f"module 'indexer' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
