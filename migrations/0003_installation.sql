-- Facts about this installation as a whole: one row, written by the first replica that starts.
CREATE TABLE installation (
    only_row          boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    encryption_key_id text NOT NULL,
    created_at        timestamptz NOT NULL DEFAULT now()
);
