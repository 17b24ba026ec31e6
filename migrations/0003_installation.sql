-- Facts about this installation as a whole: one row, written by the first replica that starts.
CREATE TABLE installation (
    only_row          boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The key that secrets are to be under. Every replica must have it.
    encryption_key_id text NOT NULL,
    created_at        timestamptz NOT NULL DEFAULT now()
);
