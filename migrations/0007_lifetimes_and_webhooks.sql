ALTER TABLE objects
    ADD expires_at           timestamptz,
    -- How far the object has got on its way to expiry, and since when. Null until the notice has gone out.
    ADD expiry_stage         text,
    ADD expiry_stage_since   timestamptz NOT NULL DEFAULT now(),
    -- For a mesh: when it is next to be said that a certificate is about to end.
    ADD certificate_alarm_at timestamptz;
CREATE INDEX objects_to_expire ON objects (expires_at) WHERE deleted_at IS NULL AND expires_at IS NOT NULL;
CREATE INDEX objects_to_alarm ON objects (certificate_alarm_at)
    WHERE deleted_at IS NULL AND certificate_alarm_at IS NOT NULL;

-- The webhook endpoints in the replicas' configuration, without addresses and keys. Each replica repeats its own
-- from time to time, so one that runs without them neither loses events nor removes the others'.
CREATE TABLE subscriptions (
    endpoint    text PRIMARY KEY,
    -- Null for all teams.
    team        text,
    types       text[] NOT NULL,
    repeated_at timestamptz NOT NULL DEFAULT now()
);

-- The outbox, and afterwards the log: one row for each event and endpoint.
CREATE TABLE deliveries (
    position    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The same for all the endpoints of one event.
    id          uuid NOT NULL,
    endpoint    text NOT NULL,
    team        text NOT NULL,
    type        text NOT NULL,
    -- Not jsonb, so that every attempt sends the same bytes.
    body        text NOT NULL,
    state       text NOT NULL DEFAULT 'pending',
    -- Failed attempts since it was queued, or sent again on request.
    failures    integer NOT NULL DEFAULT 0,
    attempts    jsonb NOT NULL DEFAULT '[]',
    -- Null once finished. Under a claim it is the end of the lease.
    due_at      timestamptz DEFAULT now(),
    claim       uuid,
    created_at  timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    UNIQUE (id, endpoint)
);
CREATE INDEX deliveries_due ON deliveries (endpoint, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint, position);
CREATE INDEX deliveries_to_prune ON deliveries (finished_at) WHERE finished_at IS NOT NULL;
