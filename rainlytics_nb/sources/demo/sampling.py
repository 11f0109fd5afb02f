"""Weighted sampling and repetition of the generator's rows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator


def sample_indices(rng: Generator, weights: Any, count: int) -> np.ndarray:
    """Draw `count` indices into `weights`, each with a probability proportional to its weight."""
    cumulative = np.cumsum(np.asarray(weights))
    return cumulative.searchsorted(rng.random(count) * cumulative[-1], side="right")


def sample_columns(rng: Generator, weights: np.ndarray) -> np.ndarray:
    """Draw one column index for each row of the matrix `weights`."""
    cumulative = weights.cumsum(axis=1)
    return (cumulative <= rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1)


def sample_rows(rng: Generator, rows: pd.DataFrame, probability: Any) -> pd.DataFrame:
    return rows[rng.random(len(rows)) < probability]


def repeat_rows(rows: pd.DataFrame, counts: Any) -> pd.DataFrame:
    """Repeat each row `counts` times, and number its copies from 0 in the column `copy_index`."""
    indices = np.repeat(np.arange(len(rows)), counts)
    first_copies = (np.cumsum(counts) - np.asarray(counts))[indices]
    return rows.take(indices).reset_index(drop=True).assign(copy_index=np.arange(len(indices)) - first_copies)
