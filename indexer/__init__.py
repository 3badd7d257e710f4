"""Photo search by meaning, from a build that nothing can stop."""

from indexer import environment

__version__ = "0.1.0"

environment.opt_out_of_telemetry()
