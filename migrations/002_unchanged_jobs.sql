-- Set while a job only asks for another vector of the content on its file's row, for full quality or a
-- new model. If such a job fails, a vector that the model already has for the file stays.
ALTER TABLE jobs ADD COLUMN is_unchanged INTEGER NOT NULL DEFAULT 0 CHECK (is_unchanged IN (0, 1));
