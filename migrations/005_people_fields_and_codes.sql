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
