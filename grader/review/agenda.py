"""Which question to work on, so that a teacher reads in runs and yet no question gets far ahead."""

from collections.abc import Collection, Mapping

import numpy as np

from grader.arrays import Flags
from grader.review.plan import Plan

_STAY = 0.5
"""A run lasts until its question's need is below this share of the greatest."""

_FEW_OUTRIGHT, _MANY_OUTRIGHT = 0.15, 1.5
"""Answers to read outright for each draw that is planned. With few, a run of draws goes on, and with many,
the plan is too uncertain for any."""


class Agenda:
    """By question: the answers that are to be read whatever the plan, and the plan for the others."""

    def __init__(self, urgent: Mapping[str, Flags], plans: Mapping[str, Plan], error_rate: float) -> None:
        self.urgent, self.plans = urgent, plans
        # Past an even chance of an error, one answer is as well worth reading as another.
        self._reading = {key: min(float(plan.worth.max()), 0.5) for key, plan in plans.items()}
        self._auditing = {
            key: float(plan.hazard.sum() / max(np.count_nonzero(plan.hazard), 1))
            for key, plan in plans.items()
        }
        self._outright = sum(int(np.count_nonzero(plan.worth)) for plan in plans.values())
        self._draws = sum(float(-np.expm1(-plan.hazard).sum()) for plan in plans.values())
        greatest = max(self._reading.values(), default=0)
        # If even such sure answers leave no audit worth trying, all will be read, and their order is free.
        self._run_ends = _STAY * greatest if self._draws or greatest > error_rate else 0
        self._always_worth = 1.5 * error_rate

    def wants_reading(self, question: str) -> bool:
        """While other questions lag, the plan expects too little of them, and asks too much of this one."""
        return self._reading[question] > min(self._run_ends, self._always_worth)

    def wants_audit(self, question: str) -> bool:
        return self._auditing[question] > 0 and self._outright <= _MANY_OUTRIGHT * self._draws

    def best_question(self, current: str | None, avoid: Collection[str] = ()) -> str | None:
        keys = [key for key in self.plans if key not in avoid]
        if current in keys and self._goes_on(current):
            return current
        if urgent := [key for key in keys if self.urgent[key].any()]:
            return urgent[0]
        if reading := [key for key in keys if self.wants_reading(key)]:
            return max(reading, key=self._reading.__getitem__)
        return max(filter(self.wants_audit, keys), key=self._auditing.__getitem__, default=None)

    def _goes_on(self, question: str) -> bool:
        if self.urgent[question].any() or self._reading[question] > self._run_ends:
            return True
        behind = self._auditing[question] > _STAY * max(self._auditing.values())
        return behind and self._outright <= _FEW_OUTRIGHT * self._draws
