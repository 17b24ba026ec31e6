-- Bearer tokens. Only their digests are kept, so a copy of the database opens nothing.
CREATE TABLE tokens (
    id         uuid PRIMARY KEY,
    digest     text NOT NULL UNIQUE,
    name       text NOT NULL,
    team       text NOT NULL,
    role       text NOT NULL,
    -- Whether it may name the person that it acts for.
    trusted    boolean NOT NULL DEFAULT false,
    -- Whether it comes from the service's configuration, which can replace it.
    configured boolean NOT NULL DEFAULT false,
    created_by text,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz
);
CREATE INDEX tokens_by_end ON tokens (least(expires_at, revoked_at));
