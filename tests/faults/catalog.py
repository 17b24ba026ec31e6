"""The faults. None names a kind of resource or a call: they select by the sandbox's log of an undisturbed run.

Each takes a `Run` and a seeded `random.Random`. A rule with `oncePerCall` strikes each distinct call once.
"""

import time
from collections import Counter

from faults.run import JobFailedError

# Shorter than the settle time, as the promise requires.
_LAG_SECONDS = 1
_RANDOM_POINTS = 3
# Rules for writes to Kubernetes must name it.
_EVERYWHERE = ({}, {"cloud": "kubernetes"})


def lost_replies(run, _dice, lag=False):
    """Every mutating call takes effect, and its connection is cut before the answer."""

    def arm():
        if lag:
            run.cloud.fault("lag", "*", seconds=_LAG_SECONDS)
        _on_every_write(run, "lose-reply")

    run.serve()
    run.live(arm)
    _check_every_operation_was_struck(run, "lose-reply")
    run.check_nothing_was_made_twice()


def lost_replies_with_lag(run, dice):
    lost_replies(run, dice, lag=True)
    assert run.totals["lag"], "no read lagged"


def killed(run, _dice):
    """Every mutating call takes effect, and the service is killed before the answer, with any helm that it runs."""
    # Each kill costs a lease, and each kill of a helm costs its whole time limit.
    service = run.serve(lease="1500ms", helm_timeout="15s")

    def kill_at_a_held_call():
        time.sleep(0.3)
        if run.calls(held=True):
            # One kill serves all steps that have got as far as a call, so the others get a moment to.
            time.sleep(0.5)
            service.kill_with_children()
            service.start()
            run.totals["kills"] += 1

    run.live(lambda: _on_every_write(run, "hold"), lambda: run.finish(kill_at_a_held_call))
    _check_every_operation_was_struck(run, "hold")
    run.check_nothing_was_made_twice()


def interrupted(run, dice):
    """While a call of the create is in flight, a delete arrives. In the last create, a newer spec does."""
    run.serve()
    *deletes, change = _random_points(run, dice, _RANDOM_POINTS)
    for point in deletes:
        _interrupt_create(run, point, lambda: run.delete(run.first))
        run.check("delete")
    _interrupt_create(run, change, lambda: run.apply(run.second))
    run.check("change")
    run.live(phases=list(run.phases())[2:])


def refused_then_retried(run, _dice):
    """Every mutating call, and the first of each read, is refused for good. Each failed job is retried."""
    reads = {call["operation"] for call in _undisturbed_calls(run) if not call["mutating"]}

    def arm():
        for place in _EVERYWHERE:
            _refuse(run, "*", **place, mutating=True, oncePerCall=True)
        # Google can also accept a call and fail its operation.
        run.cloud.fault("fail-operation", "*", cloud="gcp", code="RESOURCE_EXHAUSTED", oncePerCall=True)
        for operation in reads:
            _refuse(run, operation, count=1)

    run.serve()
    run.live(arm, lambda: _finish_with_retries(run))
    _check_every_operation_was_struck(run, "fail")
    assert run.totals["retries"], "no job failed"


def refused_then_deleted(run, dice):
    """Each mutating operation of the create is refused for good once, and what stands by then is deleted.

    A pass refuses all operations that have not been refused yet, so it gets further than the one before. Passes are
    dear, so an operation is left to the cheapest spec of the soak that has it. The last pass gets through the create,
    and is deleted after a random operation of its change was refused.
    """
    untried = _writes(run.baseline, "create").difference(*(_writes(each, "create") for each in run.cheaper_baselines()))

    def fails(phase, operations):
        for place in _EVERYWHERE:
            _refuse(run, sorted(operations), **place)
        run.phases()[phase]()
        try:
            run.finish()
        except JobFailedError as failure:
            _check_refusals_caused(run, failure)
            return True
        finally:
            run.disarm()
        return False

    def delete():
        run.live(phases=["delete"])
        run.totals["deletes after a failure"] += 1

    run.serve()
    while fails("create", untried):
        untried -= {call["operation"] for call in run.calls(mutating=True) if call["fault"] == "fail"}
        delete()
    run.check("create")
    assert fails("change", [dice.choice(sorted(_writes(run.baseline, "change")))]), "the change did not fail"
    delete()


def shaky(run, dice):
    """Of all calls, reads too, 15% are throttled and 15% answer 500."""

    def arm():
        for place in _EVERYWHERE:
            run.cloud.fault("throttle", "*", **place, probability=0.15, seed=dice.getrandbits(32))
        # Drawn only for the 85% that were not throttled.
        error = {"status": 500, "probability": 0.15 / 0.85}
        run.cloud.fault("fail", "*", **error, seed=dice.getrandbits(32))
        # One helm run makes dozens of writes and needs them all, so these do not fail twice.
        run.cloud.fault("fail", "*", **error, seed=dice.getrandbits(32), cloud="kubernetes", oncePerCall=True)

    run.serve()
    run.live(arm)
    assert run.totals["throttle"], "no call was throttled"
    assert run.totals["fail"], "no call failed"
    run.check_nothing_was_made_twice()


# The slowest first, so that a soak does not end on one long run.
FAULTS = {
    fault.__name__.replace("_", "-"): fault
    for fault in (
        killed,
        refused_then_deleted,
        refused_then_retried,
        shaky,
        interrupted,
        lost_replies_with_lag,
        lost_replies,
    )
}


def _on_every_write(run, effect):
    for place in _EVERYWHERE:
        run.cloud.fault(effect, "*", **place, mutating=True, oncePerCall=True)


def _refuse(run, operation, **rule):
    if rule.get("cloud") == "kubernetes":
        # A cluster's 403 is tried again, as new rights take a moment to arrive.
        run.cloud.fault("fail", operation, status=422, message="the injected fault says that it is invalid", **rule)
    else:
        run.cloud.fault("fail", operation, status=403, code="AccessDenied", **rule)


def _undisturbed_calls(run):
    return [call for calls in run.baseline.calls.values() for call in calls]


def _writes(baseline, phase):
    return {call["operation"] for call in baseline.calls[phase] if call["mutating"]}


def _check_every_operation_was_struck(run, effect):
    wanted = {call["operation"] for call in _undisturbed_calls(run) if call["mutating"]}
    calls = run.calls(mutating=True)
    # The order in which a mesh's needs arrive decides whether a cluster needs some calls at all. And these faults
    # strike only a call that takes effect, which one that loses a race with the cloud does not.
    spared = wanted & {call["operation"] for call in calls if call["error"] is None}
    spared -= {call["operation"] for call in calls if call["fault"] == effect}
    assert not spared, f"the fault never struck {sorted(spared)}"
    assert run.totals[effect], "the fault never struck"


def _check_refusals_caused(run, failure):
    """A job may fail only with the cloud's own words."""
    for job in failure.jobs:
        for step in run.api.steps(job["id"]):
            if step["state"] == "failed":
                assert "injected fault" in step["message"], f"a step failed without a refusal:\n{failure}"
                run.totals["failed steps"] += 1


def _finish_with_retries(run):
    while True:
        try:
            return run.finish()
        except JobFailedError as failure:
            _check_refusals_caused(run, failure)
            for job in failure.jobs:
                run.api.retry(job["id"])
                run.totals["retries"] += 1


def _random_points(run, dice, count):
    """Each as the cloud of a mutating call, and the number of such calls to that cloud before it."""
    clouds = Counter(call["cloud"] for call in run.baseline.calls["create"] if call["mutating"])
    return dice.sample([(cloud, before) for cloud in sorted(clouds) for before in range(clouds[cloud])], count)


def _interrupt_create(run, point, interrupt):
    cloud, calls_before = point
    run.cloud.fault("hold", "*", cloud=cloud, mutating=True, skip=calls_before, count=1)
    run.apply(run.first)
    # A run that needs fewer calls than the undisturbed one is interrupted at its end.
    run.finish(lambda: run.cloud.calls(cloud=cloud, held=True, wait=0.25))
    interrupt()
    run.totals["interruptions"] += 1
    run.disarm()
    run.finish()
