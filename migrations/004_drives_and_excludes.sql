-- Drives

-- A drive that has been at a root, a mount point or a link. One is there now. The others are away.
CREATE TABLE drives (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    anchor   BLOB NOT NULL,
    identity TEXT,  -- NULL where the system gives none
    is_away  INTEGER NOT NULL DEFAULT 0 CHECK (is_away IN (0, 1))
);
CREATE INDEX drives_by_anchor ON drives (anchor);
CREATE UNIQUE INDEX drives_there_now ON drives (anchor) WHERE NOT is_away;

-- Two drives can have a folder of the same path. SQLite cannot change a UNIQUE constraint, so the table is copied.
CREATE TABLE new_folders (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    root_id INTEGER NOT NULL REFERENCES roots,  -- the innermost root around it
    path    BLOB NOT NULL,
    offline INTEGER NOT NULL DEFAULT 0 CHECK (offline IN (0, 1)),
    listing TEXT,
    away_on INTEGER NOT NULL DEFAULT 0,  -- its drive, while another is in that one's place; else 0
    UNIQUE (path, away_on),
    CHECK (offline OR NOT away_on)
);
INSERT INTO sqlite_sequence SELECT 'new_folders', seq FROM sqlite_sequence WHERE name = 'folders';
INSERT INTO new_folders SELECT id, root_id, path, offline, listing, 0 FROM folders;
DROP TABLE folders;
ALTER TABLE new_folders RENAME TO folders;
CREATE INDEX folders_by_root ON folders (root_id);
CREATE INDEX folders_away ON folders (away_on) WHERE away_on;

-- Excludes

-- A root's `excludes` now add to those of the roots around it, except for the globs in this JSON list.
ALTER TABLE roots ADD COLUMN not_inherited TEXT;
-- So far, a root with a list of its own inherited none.
WITH RECURSIVE starts (id, path) AS (
    SELECT id, path FROM roots WHERE excludes IS NOT NULL
    UNION ALL SELECT id, substr(path, 1, length(path) - 1) FROM starts WHERE length(path) > 1
)
UPDATE roots SET not_inherited = found.globs FROM (
    SELECT starts.id, json_group_array(value) AS globs FROM starts
    CROSS JOIN roots AS around ON around.path = starts.path AND around.id != starts.id
    CROSS JOIN json_each(around.excludes) GROUP BY starts.id
) AS found WHERE roots.id = found.id;

-- Jobs

-- Work still to do, of the kinds in job_kinds/. The transaction that stores a result deletes its job.
DROP VIEW encode_jobs;
CREATE TABLE new_jobs (
    file_id       INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
    kind          TEXT NOT NULL DEFAULT 'encode',
    -- 'pending' waits for a build. 'claimed' is in a build's hands, and committed before any worker sees it.
    -- 'suspect' was open when its decoder or a whole run died. 'trying' is a suspect that is now decoded alone.
    state         TEXT NOT NULL DEFAULT 'pending'
                  CHECK (state = 'pending' OR state = 'claimed' OR state = 'suspect' OR state = 'trying'),
    is_unchanged  INTEGER NOT NULL DEFAULT 0,  -- it only asks for another vector, so a failure keeps the old one
    deaths        INTEGER NOT NULL DEFAULT 0,  -- of whole runs, while it was 'trying'
    strikes       INTEGER NOT NULL DEFAULT 0,  -- deaths of either kind while it was known to be open
    died_at       INTEGER,                     -- the scoreboard's count of steps at its last death, if known
    interruptions INTEGER NOT NULL DEFAULT 0,  -- a video's deaths that were not charged
    PRIMARY KEY (file_id, kind)
) WITHOUT ROWID;
INSERT INTO new_jobs (file_id, kind, state, is_unchanged, deaths)
    SELECT file_id, kind, state, is_unchanged, deaths FROM jobs;
DROP TABLE jobs;
ALTER TABLE new_jobs RENAME TO jobs;
CREATE INDEX jobs_pending ON jobs (kind, file_id) WHERE state = 'pending';
CREATE INDEX jobs_in_hand ON jobs (state) WHERE state != 'pending';
-- The jobs that keep a file from counting as indexed.
CREATE VIEW encode_jobs AS SELECT file_id FROM jobs WHERE kind = 'encode';

-- Set from a build's start until it has queued all of the root's jobs.
ALTER TABLE roots ADD COLUMN is_begun INTEGER NOT NULL DEFAULT 0 CHECK (is_begun IN (0, 1));
ALTER TABLE roots ADD COLUMN unreadable_folders INTEGER NOT NULL DEFAULT 0;  -- at its latest scan

-- Models

-- The commits of the hub that a model's files came from, as OWNER/NAME@COMMIT between spaces.
ALTER TABLE models ADD COLUMN revisions TEXT NOT NULL DEFAULT '';

-- Quarantine

-- How a file that is kept out by hand is known under another path.
CREATE TABLE kept_out_stamps (
    size     INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    inode    INTEGER NOT NULL,  -- the ctime, where the system gives none
    PRIMARY KEY (size, mtime_ns, inode)
) WITHOUT ROWID;
INSERT OR IGNORE INTO kept_out_stamps SELECT size, mtime_ns, iif(inode, inode, ctime_ns)
FROM verdicts CROSS JOIN files ON files.id = file_id WHERE reason = 'manual';
