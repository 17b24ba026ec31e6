-- Who did what. No key leads from here to another table, so a record outlives all that it names.
CREATE TABLE audit (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at    timestamptz NOT NULL DEFAULT now(),
    entry jsonb NOT NULL
);
CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX audit_by_team ON audit ((entry->>'team'), id);
CREATE INDEX audit_by_actor ON audit ((entry->>'actor'), id);
CREATE INDEX audit_by_object ON audit USING gin ((entry->'objects') jsonb_path_ops);
