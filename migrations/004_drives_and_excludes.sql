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

-- Blame

-- A job is now also 'suspect' when only its decoder died.
ALTER TABLE jobs ADD COLUMN strikes INTEGER NOT NULL DEFAULT 0;  -- deaths of either kind while it was known to be open
ALTER TABLE jobs ADD COLUMN died_at INTEGER;  -- the scoreboard's count of steps at its last death, if known
ALTER TABLE jobs ADD COLUMN interruptions INTEGER NOT NULL DEFAULT 0;  -- a video's deaths that were not charged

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
