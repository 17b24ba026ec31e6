-- Clusters and meshes. A removed object stays as a tombstone, so that its inventory can be swept again.
CREATE TABLE objects (
    uid                 uuid PRIMARY KEY,
    kind                text NOT NULL,
    name                text NOT NULL,
    team                text NOT NULL,
    labels              jsonb NOT NULL DEFAULT '{}',
    annotations         jsonb NOT NULL DEFAULT '{}',
    spec                jsonb NOT NULL,
    generation          bigint NOT NULL DEFAULT 1,
    observed_generation bigint,
    -- Null only inside the transaction that creates the object.
    job_id              uuid,
    published           jsonb NOT NULL DEFAULT '{}',
    -- For a mesh: the rotations that were asked for.
    rotation            jsonb NOT NULL DEFAULT '{}',
    created_at          timestamptz NOT NULL DEFAULT now(),
    updated_at          timestamptz NOT NULL DEFAULT now(),
    deleted_at          timestamptz,
    removed_at          timestamptz,
    -- TEAM/NAME of the set that it was last applied in.
    apply_set           text,
    -- When work that nobody asks for is next due.
    sweep_at            timestamptz,
    drift_check_at      timestamptz,
    revisit_at          timestamptz
);
CREATE UNIQUE INDEX objects_by_name ON objects (kind, name) WHERE removed_at IS NULL;
CREATE INDEX objects_to_sweep ON objects (sweep_at) WHERE sweep_at IS NOT NULL;
CREATE INDEX objects_to_check ON objects (drift_check_at) WHERE deleted_at IS NULL;
CREATE INDEX objects_to_revisit ON objects (revisit_at) WHERE deleted_at IS NULL AND revisit_at IS NOT NULL;
CREATE INDEX objects_to_prune ON objects (removed_at) WHERE removed_at IS NOT NULL;
CREATE INDEX objects_by_set ON objects (apply_set) WHERE removed_at IS NULL AND apply_set IS NOT NULL;
CREATE INDEX objects_by_cloud_name ON objects (coalesce(spec->>'cloudName', name)) WHERE removed_at IS NULL;

-- A cluster is in one mesh at most. The row stays until the mesh has let go of the cluster.
CREATE TABLE members (
    cluster_uid uuid PRIMARY KEY REFERENCES objects ON DELETE CASCADE,
    mesh_uid    uuid NOT NULL REFERENCES objects ON DELETE CASCADE
);
CREATE INDEX members_by_mesh ON members (mesh_uid);

CREATE TABLE inventory (
    object_uid  uuid NOT NULL REFERENCES objects ON DELETE CASCADE,
    key         text NOT NULL,
    incarnation integer NOT NULL,
    entry       jsonb NOT NULL,
    secret      bytea,
    PRIMARY KEY (object_uid, key, incarnation)
);
CREATE INDEX inventory_drifted ON inventory (object_uid) WHERE entry->'drift' <> 'null';
CREATE INDEX inventory_with_secret ON inventory (object_uid) WHERE secret IS NOT NULL;

-- Jobs outlive their objects, so they repeat what they need of them and have no foreign key.
CREATE TABLE jobs (
    id            uuid PRIMARY KEY,
    -- The order in which jobs were accepted. One object's jobs run in this order.
    position      bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    object_uid    uuid NOT NULL,
    kind          text NOT NULL,
    name          text NOT NULL,
    team          text NOT NULL,
    generation    bigint NOT NULL,
    action        text NOT NULL,
    options       jsonb NOT NULL DEFAULT '{}',
    state         text NOT NULL DEFAULT 'queued',
    error         jsonb,
    superseded_by uuid,
    -- Whether its object's job_id names it, which keeps it from being pruned.
    is_carrier    boolean NOT NULL,
    last_event    bigint NOT NULL DEFAULT 0,
    created_at    timestamptz NOT NULL DEFAULT now(),
    started_at    timestamptz,
    finished_at   timestamptz
);
CREATE INDEX jobs_live ON jobs (object_uid) WHERE finished_at IS NULL;
CREATE INDEX jobs_by_name ON jobs (name, position);
CREATE INDEX jobs_by_state ON jobs (state, position);
CREATE INDEX jobs_by_team ON jobs (team, position);
CREATE INDEX jobs_by_kind ON jobs (kind, position);
CREATE INDEX jobs_by_team_and_state ON jobs (team, state, position);
CREATE INDEX jobs_by_team_and_kind ON jobs (team, kind, position);
CREATE INDEX jobs_to_prune ON jobs ((action IN ('drift-check', 'sweep')), finished_at)
    WHERE finished_at IS NOT NULL AND NOT is_carrier;

CREATE TABLE steps (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id      uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    object_uid  uuid NOT NULL,
    team        text NOT NULL,
    name        text NOT NULL,
    action      text NOT NULL,
    task        jsonb NOT NULL,
    state       text NOT NULL DEFAULT 'pending',
    depends_on  text[] NOT NULL DEFAULT '{}',
    dependants  text[] NOT NULL DEFAULT '{}',
    -- How many of depends_on have not succeeded yet.
    blockers    integer NOT NULL DEFAULT 0,
    -- When a worker may take it; null while blocked or finished. Under a claim it is the end of the
    -- lease, so a dead worker's step simply falls due again.
    run_at      timestamptz,
    claim       uuid,
    attempts    integer NOT NULL DEFAULT 0,
    -- Failed calls since it last made progress.
    failures    integer NOT NULL DEFAULT 0,
    -- The sum of its pauses. Deadlines go by this, so that downtime does not count against them.
    waited_ms   bigint NOT NULL DEFAULT 0,
    message     text,
    error       jsonb,
    started_at  timestamptz,
    finished_at timestamptz,
    UNIQUE (job_id, name)
-- Every poll leaves dead rows at the head of the queue, however little that is of the table's history.
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
CREATE INDEX steps_due ON steps (team, run_at) WHERE run_at IS NOT NULL;
CREATE INDEX steps_claimed ON steps (object_uid) WHERE claim IS NOT NULL;

-- Numbered under the job's row lock, so that a reader who has seen n can never miss one below it.
CREATE TABLE events (
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    seq    bigint NOT NULL,
    name   text NOT NULL,
    data   jsonb NOT NULL,
    PRIMARY KEY (job_id, seq)
);

-- How far ahead the calls to each cloud account and region are booked. Losing it in a crash costs one burst.
CREATE UNLOGGED TABLE budgets (
    place        text PRIMARY KEY,
    booked_until timestamptz NOT NULL
);
