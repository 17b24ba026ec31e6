"""The two faults in which steps fail for good: by a cloud's refusal, and otherwise as `steps.py` has it."""

from faults.run import EVERYWHERE, JobFailedError
from faults.steps import Steps
from harness.api import expect


def refused_then_retried(run, _dice):
    """Every mutating call, the first of each read and every kind of step fails for good. Each failed job is retried."""
    reads = {call["operation"] for call in run.baseline.all_calls() if not call["mutating"]}
    superseded = set()

    def arm():
        for place in EVERYWHERE:
            _refuse(run, "*", **place, mutating=True, oncePerCall=True)
        # Google can also accept a call and fail its operation.
        run.cloud.fault("fail-operation", "*", cloud="gcp", code="RESOURCE_EXHAUSTED", oncePerCall=True)
        for operation in reads:
            _refuse(run, operation, count=1)

    def finish_with_retries():
        while failed := _failed_jobs(run, steps):
            for job in failed:
                answer = run.api.post(f"/v1/jobs/{job['id']}/retry")
                # A mesh's need may have started a newer job for the cluster just now.
                if answer.status_code == 409 and job["id"] not in superseded:
                    superseded.add(job["id"])
                else:
                    expect(answer, 202)
                    run.totals["retries"] += 1

    run.serve()
    steps = Steps(run.stack)
    steps.doom(run.baseline.steps)
    run.live(arm, finish_with_retries)
    run.check_every_operation_was_struck("fail")
    steps.check_all_failed()
    run.failed_steps = set(run.baseline.steps) - steps.doomed()


def refused_then_deleted(run, dice):
    """Every kind of step fails for good, and what stands by then is deleted. A delete that fails is sent again.

    So is each mutating operation of the create refused, and a random one of the change. A pass has all of these fail
    that have not failed yet, so it gets further than the one before. Passes are dear, so each is left to the cheapest
    spec of the soak that has it.
    """
    cheaper = list(run.cheaper_baselines())
    kinds = set(run.baseline.steps).difference(*(each.steps for each in cheaper))
    untried = {
        "create": run.baseline.writes("create").difference(*(each.writes("create") for each in cheaper)),
        "change": {dice.choice(sorted(run.baseline.writes("change")))},
    }
    compared = set()

    def live_until_a_failure():
        for phase in run.changes():
            earlier, operations = run.last_call(), untried.get(phase, set())
            run.begin(phase, lambda operations=operations: _refuse_everywhere(run, operations))
            failed = _failed_jobs(run, steps)
            run.disarm()
            refused = {call["operation"] for call in run.calls(after=earlier) if call["fault"] == "fail"}
            assert failed or not refused or phase == "create", f"the change did not fail at {refused}"
            operations -= refused
            if failed:
                return failed
            if phase not in compared:
                compared.add(phase)
                run.check(phase)
        return []

    run.serve()
    steps = Steps(run.stack)
    steps.doom(kinds)
    while steps.doomed() or any(untried.values()):
        failed = live_until_a_failure()
        _delete_after(run, steps, failed)
        if not failed:
            break
        run.totals["deletes after a failure"] += 1
    assert run.totals["deletes after a failure"], "no job failed"
    steps.check_all_failed()
    run.failed_steps = kinds - steps.doomed()


def _delete_after(run, steps, failed):
    """A mesh goes first if its clusters are sound. With them, whatever it left behind would vanish unseen."""
    while run.meshes and all(job["kind"] == "Mesh" for job in failed):
        run.delete(run.meshes)
        if not (failed := _failed_jobs(run, steps)):
            run.check_meshes_left_nothing()
            break
    run.delete(run.objects)
    while _failed_jobs(run, steps):
        run.delete(run.objects)
    run.check("delete")


def _failed_jobs(run, steps):
    """Waits until all jobs have succeeded, or until one has failed. It may do so only in the fault's own words."""
    try:
        run.finish()
    except JobFailedError as failure:
        _check_the_fault_caused(run, failure)
        steps.spare_those_that_failed()
        return failure.jobs
    return []


def _check_the_fault_caused(run, failure):
    for job in failure.jobs:
        messages = [step["message"] for step in run.api.steps(job["id"]) if step["state"] == "failed"]
        assert messages, f"a job stopped without a failed step:\n{failure}"
        assert all("injected fault" in each for each in messages), f"a step failed without a refusal:\n{failure}"
        run.totals["failed steps"] += len(messages)


def _refuse_everywhere(run, operations):
    for place in EVERYWHERE:
        _refuse(run, sorted(operations), **place)


def _refuse(run, operation, **rule):
    if rule.get("cloud") == "kubernetes":
        # A cluster's 403 is tried again, as new rights take a moment to arrive.
        run.cloud.fault("fail", operation, status=422, message="the injected fault says that it is invalid", **rule)
    else:
        run.cloud.fault("fail", operation, status=403, code="AccessDenied", **rule)
