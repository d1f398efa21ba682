"""Telling when two circles mark the same crater."""

from __future__ import annotations

import numpy as np

#: Two marks of one crater have centres within this share of their mean diameter,
LARGEST_OFFSET = 0.35
#: and diameters within this factor. A small crater on the floor of a large one is another crater.
LARGEST_RATIO = 1.5


def matching_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices in ``first`` and in ``second`` of every pair that marks one crater.

    Args:
        first: Rows of x, y and diameter (n, 3 or more), all in one unit.
        second: The same (m, 3 or more).
    """
    pairs = [np.empty((2, 0), int)]
    octaves = np.floor(np.log2(first[:, 2]))
    for octave in np.unique(octaves[np.isfinite(octaves)]):
        smallest = 2.0**octave
        ours = np.flatnonzero(octaves == octave)
        is_alike = (second[:, 2] > smallest / LARGEST_RATIO) & (second[:, 2] < 2 * smallest * LARGEST_RATIO)
        theirs = np.flatnonzero(is_alike)
        reach = LARGEST_OFFSET * smallest * (1 + LARGEST_RATIO)
        near_ours, near_theirs = _neighbours(first[ours, :2] / reach, second[theirs, :2] / reach)
        pairs.append(np.stack([ours[near_ours], theirs[near_theirs]]))
    in_first, in_second = np.concatenate(pairs, axis=1)
    ratio = first[in_first, 2] / second[in_second, 2]
    is_same_size = (ratio > 1 / LARGEST_RATIO) & (ratio < LARGEST_RATIO)
    is_match = is_same_size & (relative_offsets(first[in_first], second[in_second]) < LARGEST_OFFSET)
    return in_first[is_match], in_second[is_match]


def relative_offsets(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between the centres of paired circles, over their mean diameter."""
    return np.linalg.norm(first[:, :2] - second[:, :2], axis=1) / ((first[:, 2] + second[:, 2]) / 2)


def _neighbours(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of points that lie in the same unit square, or in two that touch."""
    # Complex numbers sort by their real part and then their imaginary one, so each names a square.
    squares = np.floor(second) @ (1, 1j)
    order = np.argsort(squares)
    columns = (np.floor(first) @ (1, 1j))[:, None] + (-1, 0, 1)
    starts = np.searchsorted(squares[order], columns.ravel() - 1j, "left")
    counts = np.searchsorted(squares[order], columns.ravel() + 1j, "right") - starts
    steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(counts.size) // 3, counts), order[np.repeat(starts, counts) + steps]
