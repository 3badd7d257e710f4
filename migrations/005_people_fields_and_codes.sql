-- Facts

ALTER TABLE facts ADD COLUMN people TEXT;  -- a JSON list of names
ALTER TABLE facts ADD COLUMN is_edited INTEGER;  -- 1 if an editor has saved or resized it
-- How the file's sidecar turns the picture that its bytes give, as an EXIF orientation. NULL if it does not.
ALTER TABLE facts ADD COLUMN turn INTEGER;
CREATE INDEX facts_turned ON facts (file_id) WHERE turn IS NOT NULL;

-- The turn that its size and its vectors were made with. Copies share them, so one file's sidecar turns all.
ALTER TABLE contents ADD COLUMN turn INTEGER;
CREATE INDEX contents_turned ON contents (id) WHERE turn IS NOT NULL;

-- From 0 to 1 (decode/sharpness.py). NULL for a video, and for a picture that is not measured yet.
ALTER TABLE contents ADD COLUMN sharpness REAL;
CREATE INDEX contents_unmeasured ON contents (id) WHERE sharpness IS NULL AND duration_ms IS NULL;

-- A zip's Unicode names were passed over. One that may have any is listed again.
UPDATE archives SET member_count = NULL WHERE kind = 'zip' AND EXISTS (
    SELECT 1 FROM members CROSS JOIN files ON files.id = file_id CROSS JOIN folders ON folders.id = files.folder_id
    WHERE archive_id = archives.id AND CAST(path || name AS TEXT) GLOB '*[^ -~]*'
);

-- A photo's place among the latest additions: the build in which it came, then the file that it came in. A
-- rename keeps the content, and an edit hands the place on to the new content.
ALTER TABLE contents ADD COLUMN first_build INTEGER NOT NULL DEFAULT 0;
ALTER TABLE contents ADD COLUMN first_file INTEGER NOT NULL DEFAULT 0;
UPDATE contents SET first_file = (SELECT coalesce(max(id), 0) FROM files WHERE content_id = contents.id);
CREATE INDEX contents_by_addition ON contents (first_build, first_file);
CREATE TRIGGER note_addition AFTER UPDATE OF content_id ON files WHEN new.content_id NOTNULL BEGIN
    UPDATE contents SET
        first_build = coalesce((SELECT first_build FROM contents WHERE id = old.content_id),
                               (SELECT max(id) FROM builds), 0),
        first_file = coalesce((SELECT first_file FROM contents WHERE id = old.content_id), new.id)
    WHERE id = new.content_id AND NOT first_file;
END;

CREATE INDEX facts_by_camera ON facts (camera COLLATE NOCASE) WHERE camera NOTNULL;

-- Segments

-- A segment now holds short codes. One with whole vectors is still searched, until a writer replaces it.
ALTER TABLE segments ADD COLUMN holds_codes INTEGER NOT NULL DEFAULT 0 CHECK (holds_codes IN (0, 1));

-- Imports

-- Set until a build has read its file. One without a digest has a stand-in, which is made from its path.
ALTER TABLE contents ADD COLUMN imported TEXT CHECK (imported = 'with-digest' OR imported = 'without-digest');
CREATE INDEX contents_imported ON contents (id) WHERE imported IS NOT NULL;

-- Samples

-- What its archive holds beside a picture. A member with nothing beside it has no row.
CREATE TABLE samples (
    file_id INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE,
    fields  TEXT NOT NULL,  -- a JSON object: txt, cls and the keys of its json, or a row's other columns
    words   TEXT NOT NULL,  -- its caption as tokens
    parts   TEXT            -- JSON: the ending, size and place of each member of its sample. NULL for a row.
);
CREATE VIRTUAL TABLE sample_words USING fts5 (words, content='', columnsize=0, detail=none, tokenize=ascii);
CREATE TRIGGER drop_sample_words AFTER DELETE ON samples WHEN old.words != '' BEGIN
    INSERT INTO sample_words (sample_words, rowid, words) VALUES ('delete', old.file_id, old.words);
END;
CREATE TRIGGER drop_sample_with_member AFTER DELETE ON members BEGIN
    DELETE FROM samples WHERE file_id = old.file_id;
END;
-- A file that is kept out by hand is wiped. Once it is released, its archive is listed again.
CREATE TRIGGER drop_sample_kept_out AFTER INSERT ON verdicts WHEN new.reason = 'manual' BEGIN
    DELETE FROM samples WHERE file_id = new.file_id;
END;
CREATE TRIGGER read_sample_again AFTER DELETE ON verdicts WHEN old.reason = 'manual' BEGIN
    UPDATE archives SET member_count = NULL WHERE id = (SELECT archive_id FROM members WHERE file_id = old.file_id);
END;

ALTER TABLE archives ADD COLUMN image_column TEXT;  -- that a table was read by
CREATE INDEX archives_tables ON archives (id) WHERE image_column NOTNULL;
