-- Paths are BLOBs, because a name need not be UTF-8. A folder's path is absolute and ends in the
-- separator, so a file's path is folder + name, and everything below a folder is one index range.

-- A folder that the user named. NULL options are inherited from the root around it.
CREATE TABLE roots (
    id             INTEGER PRIMARY KEY,
    path           BLOB NOT NULL UNIQUE,
    excludes       TEXT,  -- a JSON list of globs
    include_hidden INTEGER CHECK (include_hidden IN (0, 1)),
    offline        INTEGER NOT NULL DEFAULT 0 CHECK (offline IN (0, 1))
);

-- Mount points seen below a root. When one is gone or empty, its photos are offline, not deleted.
CREATE TABLE mounts (
    path    BLOB PRIMARY KEY,
    is_link INTEGER NOT NULL CHECK (is_link IN (0, 1))  -- a link to a folder outside the root
) WITHOUT ROWID;

CREATE TABLE folders (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    root_id INTEGER NOT NULL REFERENCES roots,  -- the innermost root around it
    path    BLOB NOT NULL UNIQUE,
    offline INTEGER NOT NULL DEFAULT 0 CHECK (offline IN (0, 1))
);
CREATE INDEX folders_by_root ON folders (root_id);

-- What a file holds. Copies share one row, and so one vector.
CREATE TABLE contents (
    id          INTEGER PRIMARY KEY,
    digest      BLOB NOT NULL UNIQUE,  -- BLAKE3 of the whole file
    width       INTEGER NOT NULL,      -- as a viewer shows it
    height      INTEGER NOT NULL,
    taken       TEXT,                  -- the camera's local time, 'YYYY-MM-DD HH:MM:SS'
    orphaned_at INTEGER                -- when its last file went; NULL exactly while it has one
);
CREATE INDEX contents_orphaned ON contents (orphaned_at) WHERE orphaned_at IS NOT NULL;

-- A file is in exactly one state, the first that applies: offline (its folder is), quarantined (it
-- has a verdict), pending (it has a job), indexed. A changed file keeps its old content, and stays
-- searchable, until its job is done. A quarantined file has no content.
CREATE TABLE files (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    folder_id  INTEGER NOT NULL REFERENCES folders ON DELETE CASCADE,
    name       BLOB NOT NULL,
    size       INTEGER NOT NULL,
    mtime_ns   INTEGER NOT NULL,
    ctime_ns   INTEGER NOT NULL,
    inode      INTEGER NOT NULL,
    content_id INTEGER REFERENCES contents,
    UNIQUE (folder_id, name)
);
CREATE INDEX files_by_content ON files (content_id, folder_id) WHERE content_id IS NOT NULL;

CREATE TRIGGER orphan_on_delete AFTER DELETE ON files WHEN old.content_id IS NOT NULL BEGIN
    UPDATE contents SET orphaned_at = strftime('%s', 'now')
    WHERE id = old.content_id AND NOT EXISTS (SELECT 1 FROM files WHERE content_id = old.content_id);
END;
CREATE TRIGGER orphan_on_update AFTER UPDATE OF content_id ON files
WHEN old.content_id IS NOT new.content_id BEGIN
    UPDATE contents SET orphaned_at = strftime('%s', 'now')
    WHERE id = old.content_id AND NOT EXISTS (SELECT 1 FROM files WHERE content_id = old.content_id);
    UPDATE contents SET orphaned_at = NULL WHERE id = new.content_id AND orphaned_at IS NOT NULL;
END;

-- Work still to do. The transaction that stores a file's vector or verdict deletes its job.
CREATE TABLE jobs (
    file_id INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE,
    state   TEXT NOT NULL DEFAULT 'pending' CHECK (state IN (
        'pending',  -- waits for a build
        'claimed',  -- in a build's hands, committed before any worker sees it
        'suspect',  -- was in hand when a whole run died, so it must be decoded alone
        'trying'    -- is being decoded alone right now, so a death is its own
    )),
    deaths  INTEGER NOT NULL DEFAULT 0 CHECK (deaths >= 0)  -- of whole runs, while it was 'trying'
);
CREATE INDEX jobs_pending ON jobs (file_id) WHERE state = 'pending';
CREATE INDEX jobs_in_hand ON jobs (state) WHERE state != 'pending';

-- The quarantine. A verdict lapses when its file changes or one of the last three columns is outgrown.
CREATE TABLE verdicts (
    file_id  INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE,
    reason   TEXT NOT NULL CHECK (reason IN (
        'out-of-memory', 'crash', 'timeout', 'too-large', 'corrupt',
        'unsupported', 'unreadable', 'encode-failed', 'manual'
    )),
    detail   TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    memory   INTEGER,  -- the least budget that is worth another try
    timeout  REAL,     -- the deadline that it passed
    recipe   INTEGER   -- the version of the decoders that reached it
);

-- Paths quarantined by hand. A file gets its 'manual' verdict whenever a scan finds it at one.
CREATE TABLE kept_out (
    folder BLOB NOT NULL,
    name   BLOB NOT NULL,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;

-- The active model answers searches. A target is being built, and takes over when it is complete.
CREATE TABLE models (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    role        TEXT NOT NULL UNIQUE CHECK (role IN ('active', 'target')),
    name        TEXT NOT NULL,
    fingerprint TEXT NOT NULL UNIQUE,  -- of weights and preprocessing
    dimensions  INTEGER NOT NULL,
    is_fallback INTEGER NOT NULL DEFAULT 0 CHECK (is_fallback IN (0, 1)),
    precision   TEXT                   -- what the latest build encoded in
);

-- AUTOINCREMENT: an id is never reused, so a stale segment cannot name the wrong photo.
CREATE TABLE vectors (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    content_id   INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    model_id     INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
    recipe       INTEGER NOT NULL,
    full_quality INTEGER NOT NULL CHECK (full_quality IN (0, 1)),
    sketch       BLOB NOT NULL,  -- the model's input as 16 × 16 grey bytes, to confirm near duplicates
    vector       BLOB NOT NULL,  -- little-endian fp16, unit length
    UNIQUE (content_id, model_id)
);
CREATE INDEX vectors_by_model ON vectors (model_id, id, content_id);

-- An immutable FAISS file with a model's vectors first_id..last_id, some of which may since be gone.
-- Ranges never overlap, and every vector up to the highest last_id is in one. The rest is the tail.
CREATE TABLE segments (
    name     TEXT PRIMARY KEY,
    model_id INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
    first_id INTEGER NOT NULL,
    last_id  INTEGER NOT NULL CHECK (last_id >= first_id),
    count    INTEGER NOT NULL,
    size     INTEGER NOT NULL,
    checksum TEXT NOT NULL
) WITHOUT ROWID;

-- What one run tells the next, should it die.
CREATE TABLE notes (
    name  TEXT PRIMARY KEY,
    value NOT NULL
) WITHOUT ROWID;
