"""What the API answers while the service stops or its database fails."""

from harness import specs
from harness.api import problem
from harness.waiting import eventually


def test_a_shutdown_ends_event_streams(stack):
    service = stack.serve(role="api")
    events = service.api.events(service.api.submit(specs.eks_cluster()))
    assert next(events).data["state"] == "queued"
    service.stop()
    assert [event.name for event in events] == ["step", "step"]


def test_a_fault_of_the_service_shows_its_cause_only_in_the_log(stack):
    api = stack.serve(role="api").api
    stack.postgres.execute(f"ALTER DATABASE {stack.database} ALLOW_CONNECTIONS false")
    stack.postgres.execute(
        f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{stack.database}'"
    )
    # Connections that were cut are passing errors; the refusal of a new one is not.
    answer = eventually(lambda: (got := api.get("/v1/jobs")).status_code == 500 and got, "a refused connection")
    assert stack.database not in problem(answer, 500)["detail"]
    (logged,) = [line for line in stack.logs().splitlines() if answer.headers["X-Request-Id"] in line]
    assert stack.database in logged


def test_without_its_database_the_service_answers_503(stack):
    api = stack.serve(role="api").api
    stack.postgres.stop()
    try:
        for path in ("/v1/clusters", "/readyz"):
            answer = api.get(path)
            assert problem(answer, 503)["code"] == "unavailable"
            assert answer.headers["Retry-After"]
        assert api.get("/healthz").status_code == 200
    finally:
        stack.postgres.start()
    eventually(lambda: api.get("/v1/clusters").status_code == 200, "the service to find its database again")
