"""All SQL and all FAISS.

The commit protocol:

1. One process writes, under a lock that dies with it (`lock`).
2. SQLite is the truth: WAL, `synchronous=FULL`. A job is committed as claimed before any worker sees
   it, and one transaction stores its vector or verdict and deletes it (`jobs`, `vectors`).
3. FAISS segments are derived. A checkpoint writes an immutable file (temp file, fsync, rename, fsync
   the folder), then commits its row in place of those it merged, then deletes their files. A kill
   between those steps leaves only files without a row, which the next writer removes (`segments`).
4. Readers never write. In one snapshot they read the segment list and the tail of vectors that no
   segment holds yet, and they read a missing segment's range from SQLite.
"""
