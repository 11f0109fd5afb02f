"""Seeded simulations of `explain`, `anomalies` and conversion intervals: `python -m benchmarks.simulations`."""

from benchmarks.simulations.runner import main

__all__ = ["main"]
