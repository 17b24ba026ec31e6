-- Bearer tokens. Only their digests are kept, so a copy of the database opens nothing.
CREATE TABLE tokens (
    id         uuid PRIMARY KEY,
    digest     text NOT NULL UNIQUE,
    name       text NOT NULL,
    team       text NOT NULL,
    role       text NOT NULL,
    -- Whether it comes from the service's configuration, which can replace it.
    configured boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);
