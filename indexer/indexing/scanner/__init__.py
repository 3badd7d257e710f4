"""What differs between the sources and the index.

`scanner.py` gives each root to `walk.py` (folders on a disk) or `other_roots.py`. Both only decide what to
list, and whether it is online. Each listing goes through the one loop in `scan.py`, which sends `messages`
to the recorder. That alone runs in the supervisor.
"""
