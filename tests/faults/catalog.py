"""The faults. None names a kind of resource or a call: they select by the sandbox's log of an undisturbed run.

Each takes a `Run` and a seeded `random.Random`. A rule with `oncePerCall` strikes each distinct call once.
"""

import time
from collections import Counter

from faults.refusals import refused_then_deleted, refused_then_retried
from faults.run import EVERYWHERE

# Shorter than the settle time, as the promise requires.
_LAG_SECONDS = 1
_RANDOM_POINTS = 3


def lost_replies(run, _dice, lag=False):
    """Every mutating call takes effect, and its connection is cut before the answer."""

    def arm():
        if lag:
            run.cloud.fault("lag", "*", seconds=_LAG_SECONDS)
        _on_every_write(run, "lose-reply")

    run.serve()
    run.live(arm)
    run.check_every_operation_was_struck("lose-reply")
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
    run.check_every_operation_was_struck("hold")
    run.check_nothing_was_made_twice()


def interrupted(run, dice):
    """While a call of the create is in flight, a delete arrives. In the last create, a newer spec does."""
    run.serve()
    *deletes, change = _random_points(run, dice, _RANDOM_POINTS)
    for point in deletes:
        _interrupt_create(run, point, lambda: run.delete(run.objects))
        run.check("delete")
    _interrupt_create(run, change, lambda: run.apply(run.second))
    run.check("change")
    assert run.totals["hold"], "no call was in flight"
    run.live(phases=list(run.phases())[2:])


def shaky(run, dice):
    """Of all calls, reads too, 15% are throttled and 15% answer 500."""

    def arm():
        for place in EVERYWHERE:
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
        refused_then_deleted,
        killed,
        refused_then_retried,
        shaky,
        interrupted,
        lost_replies_with_lag,
        lost_replies,
    )
}


def _on_every_write(run, effect):
    for place in EVERYWHERE:
        run.cloud.fault(effect, "*", **place, mutating=True, oncePerCall=True)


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
