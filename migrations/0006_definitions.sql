-- Teams, templates and hooks: the documents that have no jobs.
CREATE TABLE definitions (
    uid         uuid PRIMARY KEY,
    kind        text NOT NULL,
    name        text NOT NULL,
    team        text NOT NULL,
    labels      jsonb NOT NULL,
    annotations jsonb NOT NULL,
    spec        jsonb NOT NULL,
    generation  bigint NOT NULL DEFAULT 1,
    -- TEAM/NAME of the set that it was last applied in.
    apply_set   text,
    created_at  timestamptz NOT NULL DEFAULT now(),
    updated_at  timestamptz NOT NULL DEFAULT now(),
    UNIQUE (kind, name)
);

-- What a hook's events last asked for, for each pull request. A closed one stays, to tell that a late event is late.
CREATE TABLE environments (
    hook_uid    uuid NOT NULL REFERENCES definitions ON DELETE CASCADE,
    id          text NOT NULL,
    is_open     boolean NOT NULL,
    facts       jsonb NOT NULL,
    -- The sender's time of the latest event, and the digests of all events with that time.
    event_at    timestamptz NOT NULL,
    digests     text[] NOT NULL,
    received_at timestamptz NOT NULL,
    -- Set until the objects have been written or deleted: when to try next, and what stood in the way.
    due_at      timestamptz,
    obstacle    text,
    PRIMARY KEY (hook_uid, id)
);
CREATE INDEX environments_due ON environments (due_at) WHERE due_at IS NOT NULL;

CREATE INDEX objects_by_team ON objects (team) WHERE removed_at IS NULL;
