"""Finds a fixed point: each rule adds bits to one cell, and runs again when a cell that it has read grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from heapq import heappop, heappush

Rule = tuple[Hashable, Callable[[], int]]


class Solver:
    def __init__(self) -> None:
        self._cells: defaultdict[Hashable, int] = defaultdict(int)
        self._readers: defaultdict[Hashable, set[int]] = defaultdict(set)
        self._rules: list[Rule] = []
        self._running: int | None = None
        #: What rules have worked out from the cells as they are now.
        self._memo: dict[Hashable, int] = {}

    def _flow(self, cell: Hashable, source: Callable[[], int]) -> None:
        self._rules.append((cell, source))

    def _read(self, cell: Hashable) -> int:
        if self._running is not None:
            self._readers[cell].add(self._running)
        return self._cells[cell]

    def _solve(self) -> None:
        # Those that have run least go first, so that a rule which reads many cells waits until they have settled.
        runs = [0] * len(self._rules)
        queue, queued = [(0, rule) for rule in range(len(runs))], set(range(len(runs)))
        while queue:
            self._running = rule = heappop(queue)[1]
            queued.remove(rule)
            runs[rule] += 1
            cell, source = self._rules[rule]
            self._memo.clear()
            if (found := source()) & ~self._cells[cell]:
                self._cells[cell] |= found
                for reader in self._readers[cell] - queued:
                    heappush(queue, (runs[reader], reader))
                    queued.add(reader)
        self._running = None
        self._memo.clear()
