-- What specs name with a secretRef. The value is encrypted with a key that is kept outside the database.
CREATE TABLE secrets (
    team       text NOT NULL,
    name       text NOT NULL,
    sealed     bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team, name)
);
