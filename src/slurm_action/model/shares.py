"""Divides the lines of a `split` file among the shards, so that the slowest ends as early as it can."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from ..util.clock import median

_SHORTEST = 0.001
"""Seconds. Tests that were timed at 0 are then divided by their number."""
_MOST_TRIES = 500_000
"""Exchanges that are looked at, which bounds the time that the division takes."""
_FEW = 30
"""A share with no more lines than this also trades them in pairs."""

_Bundle = tuple[float, tuple[int, ...]]
"""Some lines of one share, by their places in the file, behind the sum of their seconds."""


def divide(lines: Sequence[str], seconds: Mapping[str, float], count: int) -> list[list[str]]:
    """Each line is in exactly one share, and keeps its order there. One with no time counts as the median."""
    known = [seconds[line] for line in lines if line in seconds]
    usual = median(known) if known else 1
    costs = [max(seconds.get(line, usual), _SHORTEST) for line in lines]
    shares = _longest_first(costs, count)
    _exchange(shares, costs)
    return [[lines[place] for place in sorted(share)] for share in shares]


def _longest_first(costs: Sequence[float], count: int) -> list[set[int]]:
    """Gives each line to the share that has the least so far. That alone can be a third above the best."""
    shares: list[set[int]] = [set() for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for place in sorted(range(len(costs)), key=lambda place: -costs[place]):
        load, number = loads[0]
        shares[number].add(place)
        heapq.heapreplace(loads, (load + costs[place], number))
    return shares


def _exchange(shares: Sequence[set[int]], costs: Sequence[float]) -> None:
    """Trades lines between the slowest share and a quicker one, for as long as that helps."""
    loads, tries = [sum(costs[place] for place in share) for share in shares], 0
    while tries < _MOST_TRIES:
        *quicker, slowest = sorted(range(len(shares)), key=loads.__getitem__)
        offered = sorted(_bundles(shares[slowest], costs))
        for other in quicker:
            asked = list(_bundles(shares[other], costs))
            tries += len(offered) + len(asked) + len(shares)
            if trade := _best_trade(offered, asked, loads[slowest] - loads[other], loads[slowest] / 1000):
                break
        else:
            return
        for (seconds, places), source, target in zip(trade, (slowest, other), (other, slowest)):
            shares[source].difference_update(places)
            shares[target].update(places)
            loads[source], loads[target] = loads[source] - seconds, loads[target] + seconds


def _bundles(share: set[int], costs: Sequence[float]) -> Iterator[_Bundle]:
    for size in range(3 if len(share) <= _FEW else 2):
        for places in combinations(sorted(share), size):
            yield sum(costs[place] for place in places), places


def _best_trade(
    offered: Sequence[_Bundle], asked: Sequence[_Bundle], gap: float, least_gain: float
) -> tuple[_Bundle, _Bundle] | None:
    """The two bundles whose difference comes nearest to half of the gap between their shares."""
    best = None
    for taken in asked:
        at = bisect.bisect(offered, (taken[0] + gap / 2, ()))
        for given in offered[max(0, at - 1) : at + 1]:
            gain = min(given[0] - taken[0], gap - given[0] + taken[0])
            if gain > least_gain:
                best, least_gain = (given, taken), gain
    return best
