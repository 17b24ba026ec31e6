"""Rules that make chosen cloud calls go wrong."""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Literal

from pydantic import Field

from sandbox.calls import Call, Selector


class Rule(Selector):
    effect: Literal["throttle", "fail", "fail-operation", "delay", "lag", "lose-reply", "hold"]
    probability: float = Field(default=1, ge=0, le=1)
    seed: int = 0
    skip: int = Field(default=0, ge=0)
    count: int | None = Field(default=None, ge=0)
    once_per_call: bool = False
    code: str | None = None
    status: int = Field(default=500, ge=400, le=599)
    message: str = "The request failed because of an injected fault."
    seconds: float = Field(default=1, ge=0)
    when: Literal["before", "after"] | None = None

    @property
    def acts_before(self) -> bool:
        if self.effect in ("delay", "hold"):
            return self.when == "before" if self.when else self.effect == "delay"
        return self.effect in ("throttle", "fail")

    @property
    def acts_on_reply(self) -> bool:
        return not self.acts_before and self.effect in ("delay", "hold", "lose-reply")


class Fault:
    """A rule in force, and what it has hit so far."""

    def __init__(self, fault_id: int, rule: Rule) -> None:
        self.id = fault_id
        self.rule = rule
        self.hits = 0
        self._skipped = 0
        self._seen: set[str] = set()
        self._dice = random.Random(rule.seed)

    def strikes(self, call: Call, fingerprint: str) -> bool:
        rule = self.rule
        if self.hits == rule.count or not rule.matches(call) or fingerprint in self._seen:
            return False
        if self._skipped < rule.skip:
            self._skipped += 1
            return False
        if self._dice.random() >= rule.probability:
            return False
        if rule.once_per_call:
            self._seen.add(fingerprint)
        self.hits += 1
        call.fault = rule.effect
        return True


class Faults:
    def __init__(self) -> None:
        self.active: dict[int, Fault] = {}
        self._ids = itertools.count(1)

    def add(self, rule: Rule) -> Fault:
        fault = Fault(next(self._ids), rule)
        self.active[fault.id] = fault
        return fault

    def striking(self, call: Call, fingerprint: str, applies: Callable[[Rule], bool]) -> Iterator[Fault]:
        """Lazy, so that a call which one rule ends does not use up the later ones."""
        for fault in list(self.active.values()):
            if applies(fault.rule) and fault.strikes(call, fingerprint):
                yield fault
