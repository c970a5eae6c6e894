"""What a comparison found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Status = Literal["match", "differs", "missing", "extra", "type", "size"]

_LINES_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Entry:
    """The outcome at one path. "missing" is in the legacy alone, and "extra" in the new alone."""

    #: As it would be written in Lua, such as `model.modules[2].weight`; empty for the root.
    path: str
    status: Status
    #: What each side holds, in a few words, or None if it holds nothing.
    legacy: str | None
    new: str | None
    #: How many numbers were compared, and how many of them are out of tolerance.
    elements: int = 0
    differing: int = 0
    #: The largest errors, if numbers were compared. A NaN against a number counts as an infinite error.
    max_abs: float | None = None
    max_rel: float | None = None
    #: The worst element of a tensor that has any error: its index, counted from 1, and its legacy and new values.
    worst_index: tuple[int, ...] | None = None
    worst_values: tuple[float, float] | None = None

    @property
    def detail(self) -> str:
        """What differs, in words."""
        if self.status in ("missing", "extra"):
            return f"{self.legacy or self.new}, only in {'legacy' if self.new is None else 'new'}"
        if self.status in ("match", "differs") and self.worst_index and self.worst_values:
            return f"worst at {list(self.worst_index)}: {self.worst_values[0]} vs {self.worst_values[1]}"
        return f"{self.legacy}" if self.legacy == self.new else f"{self.legacy} vs {self.new}"

    def __str__(self) -> str:
        text = f"{self.path or '(root)'}: {self.status}: {self.detail}"
        if self.max_abs is None:
            return text
        return f"{text} ({self.differing} of {self.elements} differ; abs {self.max_abs:.3g}, rel {self.max_rel:.3g})"


@dataclass(frozen=True, slots=True, repr=False)
class Comparison:
    """An entry for each path that was compared. It is true if all of them match."""

    entries: tuple[Entry, ...]

    @property
    def differences(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.status != "match")

    @property
    def matches(self) -> bool:
        return not self.differences

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        compared = f"{len(self.entries)} path{'' if len(self.entries) == 1 else 's'}"
        return f"Match: {compared} compared." if self else f"Different: {len(self.differences)} of {compared}."

    def __bool__(self) -> bool:
        return self.matches

    def __repr__(self) -> str:
        differences = self.differences
        lines = [self.summary, *(f"  {entry}" for entry in differences[:_LINES_SHOWN])]
        if len(differences) > _LINES_SHOWN:
            lines.append(f"  and {len(differences) - _LINES_SHOWN} more")
        return "\n".join(lines)
