"""Ten thousand clusters at rest on one replica, with hourly drift checks and a reader.

A few clusters are real, and the others are copies of their rows. A copy has nothing in the cloud, so the real ones take
over its drift checks: they are checked so often that the replica does as many checks as the whole fleet would need.
"""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from bench.meter import metered
from bench.reads import Reader
from bench.report import Figure, at_most
from bench.rig import Rig, serve
from harness import specs
from harness.stack import Stack
from harness.waiting import eventually

_REAL = 24
_REGIONS = ("us-west-2", "us-east-1", "eu-central-1")
_HOUR = 3600
_READS_PER_SECOND = 10
# A check's next date counts from its start, which is up to half a second after it fell due.
_MOST_LATENESS = 0.5

# Each copy has its original's inventory and the job that made it. Its drift check is due after the run.
_COPY_CLUSTERS = """
    CREATE TEMP TABLE copies AS
        SELECT uid AS original, job_id AS original_job, gen_random_uuid() AS uid, gen_random_uuid() AS job,
               row_number() OVER () AS n
        FROM generate_series(1, {count}) AS turn, objects ORDER BY turn LIMIT {count};
    INSERT INTO objects ({columns}) SELECT {columns} FROM (
        SELECT new.* FROM copies JOIN objects o ON o.uid = original, jsonb_populate_record(o, jsonb_build_object(
            'uid', copies.uid, 'name', 'copy-' || n, 'job_id', job,
            'drift_check_at', now() + interval '1h' * (1 + random()))) AS new) AS copied;
    INSERT INTO inventory
        SELECT new.* FROM copies JOIN inventory i ON object_uid = original,
            jsonb_populate_record(i, jsonb_build_object('object_uid', uid)) AS new;
    INSERT INTO jobs OVERRIDING SYSTEM VALUE
        SELECT new.* FROM copies JOIN jobs ON id = original_job, jsonb_populate_record(jobs, jsonb_build_object(
            'id', job, 'position', -n, 'object_uid', uid, 'name', 'copy-' || n)) AS new;
    INSERT INTO steps OVERRIDING SYSTEM VALUE
        SELECT new.* FROM copies JOIN steps ON job_id = original_job, jsonb_populate_record(steps, jsonb_build_object(
            'id', -(n * 1000000 + id), 'job_id', job, 'object_uid', uid)) AS new"""
# Checks are kept for a day. With each that starts, one that has finished becomes that old, so that it is pruned.
_AGE_CHECKS = """
    CREATE FUNCTION age_a_check() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE jobs SET finished_at = finished_at - interval '1 day'
        WHERE id = (SELECT id FROM jobs WHERE name = NEW.name ORDER BY position DESC OFFSET 1 LIMIT 1)
          AND action = 'drift-check' AND state = 'succeeded';
        RETURN NULL;
    END $$;
    CREATE TRIGGER age_a_check AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION age_a_check()"""
_SPREAD_CHECKS = (
    "UPDATE objects SET drift_check_at = now() + interval '{interval}s' * random() WHERE name NOT LIKE 'copy-%'"
)
_TROUBLE = """
    SELECT (SELECT count(*) FROM jobs WHERE state = 'failed')
         + (SELECT count(*) FROM inventory WHERE entry->'drift' <> 'null')"""
_WRITABLE_COLUMNS = """
    SELECT string_agg(column_name, ', ') FROM information_schema.columns
    WHERE table_name = 'objects' AND is_generated = 'NEVER'"""
_LIVE_JOBS = "SELECT count(*) FROM jobs WHERE finished_at IS NULL"
_LAST_JOB = "SELECT max(position) FROM jobs"


def measure(rig: Rig, count: int = 10_000, seconds: float = 120) -> Iterator[Figure]:
    stack = rig.stack(time_scale=0.001)
    calls = _provision(stack)
    [[columns]] = rig.postgres.rows(_WRITABLE_COLUMNS, stack.database)
    _sql(
        stack, _COPY_CLUSTERS.format(count=count - _REAL, columns=columns), _AGE_CHECKS, "VACUUM ANALYZE", "CHECKPOINT"
    )
    subjects = [(name, job) for name, job in rig.postgres.rows("SELECT name, job_id FROM objects", stack.database)]

    interval = _HOUR * _REAL / count - _MOST_LATENESS
    _sql(stack, _SPREAD_CHECKS.format(interval=interval))
    service = serve(stack, drift_interval=f"{round(interval * 1000)}ms")
    # The first round builds the clouds' clients.
    time.sleep(min(interval, 10))
    reader, first_job = Reader(service.url, stack.token), _number(stack, _LAST_JOB)
    with metered(service.daemon.pid) as ours, rig.postgres_metered() as postgres:
        began = time.monotonic()
        reader.read(subjects, _READS_PER_SECOND, until=lambda: time.monotonic() > began + seconds)
        took = time.monotonic() - began
    hourly = (_number(stack, _LAST_JOB) - first_job) / took * _HOUR
    if trouble := _number(stack, _TROUBLE):
        raise RuntimeError(f"{trouble} checks failed or found drift")

    yield Figure(f"drift checks an hour for {len(subjects):,} clusters", f"{hourly:,.0f}", "one each", hourly >= count)
    for platform, made in calls.items():
        yield Figure(f"cloud calls per {platform} cluster and hour", str(made))
    yield Figure("PostgreSQL", f"{postgres.total.cpu_seconds / took:.2f} of a core, {postgres.total.peak_mb:.0f} MB")
    yield at_most("memory", ours.own.peak_mb, 256, " MB")
    yield at_most("share of a core, with the reads", ours.own.cpu_seconds / took, 0.1)
    yield from reader.figures("at rest")
    service.stop()
    yield _reads_alone(stack, subjects, seconds / 4)


def _reads_alone(stack: Stack, subjects: list[tuple[str, str]], seconds: float) -> Figure:
    """Tells how much of the cost is that of the checks."""
    service = serve(stack, drift_interval="0s")
    eventually(lambda: _number(stack, _LIVE_JOBS) == 0, "the last checks")
    reader, began = Reader(service.url, stack.token), time.monotonic()
    with metered(service.daemon.pid) as ours:
        reader.read(subjects, _READS_PER_SECOND, until=lambda: time.monotonic() > began + seconds)
    *_, slowest = reader.figures("without checks")
    return Figure("without drift checks", f"{ours.own.cpu_seconds / seconds:.3f} of a core, p99 {slowest.value}")


def _provision(stack: Stack) -> dict[str, int]:
    """Makes the real clusters, half of them on each cloud. Gives the calls that one check makes, by platform."""
    hurried = stack.serve(request_rate=0, cloud_rate=0)
    eks = {"loadBalancerController": None}
    documents: list[Any] = []
    for number in range(_REAL // 2):
        documents.append(specs.eks_cluster(f"eks-{number}", eks=eks | {"region": _REGIONS[number % len(_REGIONS)]}))
        documents.append(specs.small_gke_cluster(f"gke-{number}"))
    hurried.api.provision(*documents)
    last = stack.cloud.calls()[-1]["seq"]
    for name in ("eks-0", "gke-0"):
        hurried.api.act(f"/v1/clusters/{name}", "drift-check")
    hurried.stop()
    by_cloud = Counter(call["cloud"] == "aws" for call in stack.cloud.calls(after=last))
    return {"EKS": by_cloud[True], "GKE": by_cloud[False]}


def _sql(stack: Stack, *statements: str) -> None:
    for statement in statements:
        stack.postgres.execute(statement, stack.database)


def _number(stack: Stack, query: str) -> int:
    return int(stack.postgres.rows(query, stack.database)[0][0])
