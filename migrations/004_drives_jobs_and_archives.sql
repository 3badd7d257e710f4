-- Drives

-- A drive that has been at a root, a mount point or a link. One is there now. The others are away.
CREATE TABLE drives (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    anchor   BLOB NOT NULL,
    serial   TEXT,  -- NULL where the system gives none
    shown    BLOB,  -- the folder of it that is mounted there, as by a container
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

-- Options

-- What builds were told, and remember: the fields in report/options.py, which a root inherits from the root around
-- it. Its `exclude` adds to those of the roots around it, except for the globs in its `not_inherited`.
CREATE TABLE options (
    root_id INTEGER REFERENCES roots ON DELETE CASCADE,  -- NULL for the whole index
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,  -- JSON
    UNIQUE (root_id, name)
);
INSERT INTO options SELECT roots.id, key, iif(value, 'true', 'false') FROM roots, json_each(
    json_object('include_hidden', include_hidden, 'archives', archives, 'ocr', ocr, 'videos', videos)
) WHERE value IS NOT NULL;
INSERT INTO options SELECT NULL, name, iif(value, 'true', 'false') FROM notes WHERE name = 'full_quality';
INSERT INTO options SELECT id, 'exclude', excludes FROM roots WHERE excludes IS NOT NULL;
-- So far, a root with a list of its own inherited none.
WITH RECURSIVE starts (id, path) AS (
    SELECT id, path FROM roots WHERE excludes IS NOT NULL
    UNION ALL SELECT id, substr(path, 1, length(path) - 1) FROM starts WHERE length(path) > 1
)
INSERT INTO options SELECT starts.id, 'not_inherited', json_group_array(value) FROM starts
    CROSS JOIN roots AS around ON around.path = starts.path AND around.id != starts.id
    CROSS JOIN json_each(around.excludes) GROUP BY starts.id;
DELETE FROM notes WHERE name = 'full_quality';
ALTER TABLE roots DROP COLUMN excludes;
ALTER TABLE roots DROP COLUMN include_hidden;
ALTER TABLE roots DROP COLUMN archives;
ALTER TABLE roots DROP COLUMN ocr;
ALTER TABLE roots DROP COLUMN videos;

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

-- Set from a build's start, or an archive's release, until a build has queued all of the root's jobs.
ALTER TABLE roots ADD COLUMN is_begun INTEGER NOT NULL DEFAULT 0 CHECK (is_begun IN (0, 1));
ALTER TABLE roots ADD COLUMN unreadable_folders INTEGER NOT NULL DEFAULT 0;  -- at its latest scan

-- Segments

-- With FAISS 1.13 or older, 0.1.0 wrote some wrong ids under a checksum that fits. A finished build of 0.2.0 has
-- mended them. Otherwise searches read the vectors from here, until the next build has written the segments again.
DELETE FROM segments WHERE NOT EXISTS (SELECT 1 FROM builds WHERE outcome = 'done');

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

-- Sources

-- Set by `relocate`, until a scan has seen the file. Its ctime and inode are then those of its old place,
-- so only its size and mtime are compared. Format 3 stored such a ctime inverted.
ALTER TABLE files ADD COLUMN is_relocated INTEGER NOT NULL DEFAULT 0 CHECK (is_relocated IN (0, 1));

-- An archive as it was when it was listed. While a changed one is listed again, it has two rows.
CREATE TABLE archives (
    id           INTEGER PRIMARY KEY,
    folder_id    INTEGER NOT NULL REFERENCES folders ON DELETE CASCADE,  -- that has the archive's path
    kind         TEXT,     -- such as 'tar'; NULL if it is of no known kind
    size         INTEGER NOT NULL,
    mtime_ns     INTEGER NOT NULL,
    ctime_ns     INTEGER NOT NULL,
    listed_with  TEXT,     -- the rules of its last whole listing, as JSON; NULL before one
    skipped      TEXT,     -- what that listing left out, as JSON
    member_count INTEGER,  -- that it gave; NULL during a listing. With any other number, it is listed again.
    reason       TEXT,     -- from here on, the verdict on the whole archive, as in `verdicts`
    detail       TEXT,
    attempts     INTEGER,
    timeout      REAL,
    UNIQUE (folder_id, size, mtime_ns, ctime_ns)
);

-- Where in an archive a file lies. Its row in `files` has the archive's ctime, and 0 for an inode.
CREATE TABLE members (
    file_id    INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE,
    archive_id INTEGER NOT NULL REFERENCES archives ON DELETE CASCADE,
    place      TEXT NOT NULL,  -- JSON, in the terms of that kind of archive: {"offset": 1536}
    key        BLOB NOT NULL   -- what joins it to its labels
);
CREATE INDEX members_by_archive ON members (archive_id);

-- A sidecar's `stamp` is a checksum of names and stamps. The portable one is of sizes and whole seconds alone,
-- which a copy keeps. Format 3 had both in one number, and inverted that after a relocation.
ALTER TABLE sidecars ADD COLUMN portable_stamp INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sidecars ADD COLUMN is_relocated INTEGER NOT NULL DEFAULT 0 CHECK (is_relocated IN (0, 1));
ALTER TABLE sidecars ADD COLUMN places TEXT;  -- in an archive or a store, JSON with the stamp and place of each
UPDATE sidecars SET is_relocated = stamp < 0, portable_stamp = max(stamp, ~stamp) >> 31,
    stamp = max(stamp, ~stamp) & 0x7FFFFFFF, read_stamp = max(read_stamp, ~read_stamp) & 0x7FFFFFFF,
    places = unpacked_sidecars(members);
ALTER TABLE sidecars DROP COLUMN members;

-- Format 3 packed a member's place and its archive's stamp into `files.member`, and kept an archive's listing
-- on its folder, and its verdict on a file with no name. The functions are in store/format_3.py.
CREATE TEMP TABLE old_members AS
    SELECT files.id AS file_id, root_id, offline, CAST(path || name AS BLOB) AS archive_path,
        unpacked_member(member) AS fields, substr(member, 70) AS key,
        1 + (inode % 65521 + ctime_ns % 65521) % 65521 AS checksum
    FROM files CROSS JOIN folders ON folders.id = folder_id WHERE substr(member, 1, 1) != X'00';
UPDATE old_members
    SET archive_path = substr(archive_path, 1, length(archive_path) - json_extract(fields, '$.name_length') + 1);
INSERT OR IGNORE INTO folders (root_id, path, offline) SELECT DISTINCT root_id, archive_path, offline FROM old_members;
INSERT OR IGNORE INTO archives (folder_id, kind, size, mtime_ns, ctime_ns)
    SELECT folders.id, json_extract(fields, '$.kind'), json_extract(fields, '$.archive_size'),
        json_extract(fields, '$.archive_mtime_ns'), json_extract(fields, '$.archive_ctime_ns')
    FROM old_members CROSS JOIN folders ON path = archive_path;
INSERT INTO members SELECT file_id, archives.id, json_extract(fields, '$.place'), key
    FROM old_members CROSS JOIN folders ON path = archive_path CROSS JOIN archives ON folder_id = folders.id
        AND size = json_extract(fields, '$.archive_size') AND mtime_ns = json_extract(fields, '$.archive_mtime_ns')
        AND ctime_ns = json_extract(fields, '$.archive_ctime_ns');
-- One whose verdict was released has a job in its place, and is listed again.
INSERT INTO archives (folder_id, size, mtime_ns, ctime_ns, listed_with, skipped, member_count, reason, detail, attempts, timeout)
    SELECT listed.id, json_extract(fields, '$.size'), json_extract(fields, '$.mtime_ns'),
        json_extract(fields, '$.ctime_ns'), json_extract(fields, '$.listed_with'), json_extract(fields, '$.skipped'),
        iif(json_extract(fields, '$.checksum') = coalesce(total, 0), coalesce(count, 0), NULL),
        reason, detail, attempts, timeout
    FROM (SELECT id, path, unpacked_listing(listing) AS fields FROM folders WHERE listing NOTNULL) AS listed
    LEFT JOIN (SELECT archive_path, sum(checksum) AS total, count(*) AS count FROM old_members GROUP BY 1)
        ON archive_path = path
    LEFT JOIN files ON folder_id = listed.id AND name = X'' LEFT JOIN verdicts ON file_id = files.id
    WHERE files.id IS NULL OR reason NOTNULL
    ON CONFLICT DO UPDATE SET (listed_with, skipped, member_count, reason, detail, attempts, timeout) = (
        excluded.listed_with, excluded.skipped, excluded.member_count,
        excluded.reason, excluded.detail, excluded.attempts, excluded.timeout);
DROP TABLE old_members;
UPDATE roots SET is_begun = 1 WHERE id IN (SELECT root_id FROM jobs CROSS JOIN files ON files.id = file_id
    CROSS JOIN folders ON folders.id = folder_id WHERE name = X'');
DELETE FROM jobs WHERE file_id IN (SELECT id FROM files WHERE name = X'');
DELETE FROM verdicts WHERE file_id IN (SELECT id FROM files WHERE name = X'');
DELETE FROM files WHERE name = X'';
UPDATE files SET inode = 0 WHERE member NOTNULL;
UPDATE files SET is_relocated = 1, ctime_ns = ~ctime_ns WHERE ctime_ns < 0;
ALTER TABLE files DROP COLUMN member;
ALTER TABLE folders DROP COLUMN listing;
