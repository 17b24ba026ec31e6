"""A long history, made of copies of the finished jobs that a database has."""

import math

# Each copy is of an object of its own that has since been pruned, and began before all that is there.
_COPY = """
    CREATE TEMP TABLE copies AS
        SELECT id AS original, gen_random_uuid() AS id, gen_random_uuid() AS object_uid, row_number() OVER () AS n
        FROM jobs, generate_series(1, {copies}) WHERE finished_at IS NOT NULL;
    INSERT INTO jobs OVERRIDING SYSTEM VALUE
        SELECT new.* FROM copies JOIN jobs ON jobs.id = original, jsonb_populate_record(jobs, jsonb_build_object(
            'id', copies.id, 'position', -n, 'object_uid', copies.object_uid, 'name', 'old-' || n,
            'is_carrier', false)) AS new;
    INSERT INTO steps OVERRIDING SYSTEM VALUE
        SELECT new.* FROM copies JOIN steps ON job_id = original, jsonb_populate_record(steps, jsonb_build_object(
            'id', -(n * 1000000 + steps.id), 'job_id', copies.id, 'object_uid', copies.object_uid)) AS new;
    INSERT INTO events SELECT copies.id, seq, name, data FROM copies JOIN events ON job_id = original"""


def grow(stack, events):
    """Adds copies until there are at least this many events, and gives their number."""

    def count():
        return int(stack.postgres.rows("SELECT count(*) FROM events", stack.database)[0][0])

    stack.postgres.execute(_COPY.format(copies=math.ceil(events / count()) - 1), stack.database)
    stack.postgres.execute("VACUUM ANALYZE", stack.database)
    stack.postgres.execute("CHECKPOINT")
    return count()
