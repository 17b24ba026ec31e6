"""Figures, and how they are printed."""

import math
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Figure:
    what: str
    value: str
    target: str = ""
    is_met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.is_met is None else f"  [{self.target}: {'met' if self.is_met else 'MISSED'}]"
        return f"{self.what}: {self.value}{verdict}"


def at_most(what: str, value: float, limit: float, unit: str = "") -> Figure:
    return Figure(what, f"{value:.3g}{unit}", f"at most {limit:.3g}{unit}", value <= limit)


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{os.cpu_count()} cores of {model}, {psutil.virtual_memory().total / 2**30:.0f} GiB"
