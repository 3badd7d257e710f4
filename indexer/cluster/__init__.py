"""The same pipeline on other machines, reached through Dask.

    the supervisor's process                              each Dask worker
    coordinator, roster ─ connection, link ═══ Dask ═══ actor → node (a process with a `Pipeline`)
    (its loop)            (a thread)

Only `connection` and `actor` import Dask.
"""
