"""Writes an array's indices as Slurm reads them."""

from __future__ import annotations

from collections.abc import Sequence


def as_array(indices: Sequence[int], at_once: int) -> str:
    """The value of --array, such as 1-8,20-40:10%2. An `at_once` of 0 is no limit."""
    return in_ranges(indices) + (f"%{at_once}" if 0 < at_once < len(indices) else "")


def in_ranges(indices: Sequence[int], steps: bool = True) -> str:
    numbers, start, parts = sorted(set(indices)), 0, []
    while start < len(numbers):
        end = start + 1
        step = numbers[end] - numbers[start] if steps and end < len(numbers) else 1
        while end < len(numbers) and numbers[end] - numbers[end - 1] == step:
            end += 1
        if end - start < (2 if step == 1 else 3):
            end = start + 1
            parts.append(str(numbers[start]))
        else:
            parts.append(f"{numbers[start]}-{numbers[end - 1]}" + f":{step}" * (step > 1))
        start = end
    return ",".join(parts)
