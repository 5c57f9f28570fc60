"""Finds each label a place near its point that no marker, label or leader line has taken."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

Point = tuple[float, float]

_HEIGHT_PX = 16
_GAP_PX = 12  # beside a label, so that two in a row do not read as one
_MARKER_RADIUS_PX = 7
_ADJACENT_PX = 10  # a label any further from its point gets a leader line
_NEAR_PX = 72
_DISTANCES_PX = (_ADJACENT_PX, 20, 30, 42, 56, *range(_NEAR_PX, 600, 20))


@dataclass(frozen=True)
class Place:
    left: float
    middle: float
    leader_end: Point | None


class _Pixels:
    """A set of pixels, each row as the bits of one number, so that testing a box is quick."""

    def __init__(self) -> None:
        self._rows: dict[int, int] = {}

    def add(self, left: float, top: float, width: float, height: float) -> None:
        bits = _bits(left, width)
        for y in range(int(top), int(top + height) + 1):
            self._rows[y] = self._rows.get(y, 0) | bits

    def touches(self, left: float, top: float, width: float, height: float) -> bool:
        bits = _bits(left, width)
        return any(self._rows.get(y, 0) & bits for y in range(int(top), int(top + height) + 1))


def _bits(left: float, width: float) -> int:
    return ((2 << math.ceil(width)) - 1) << max(0, int(left))


class Board:
    def __init__(self, left: float, top: float, right: float, bottom: float) -> None:
        self._left, self._top, self._right, self._bottom = left, top, right, bottom
        self._taken = _Pixels()
        self._solid = _Pixels()  # labels and the middles of markers, which leaders avoid
        self._markers: list[Point] = []

    def add_marker(self, point: Point) -> None:
        self._markers.append(point)
        for pixels, radius in ((self._taken, _MARKER_RADIUS_PX), (self._solid, 3)):
            pixels.add(point[0] - radius, point[1] - radius, 2 * radius, 2 * radius)

    def add_line(self, start: Point, end: Point) -> None:
        for x, y in _along(start, end):
            self._taken.add(x, y, 1, 1)

    def place_near(self, point: Point, width: float) -> Place | None:
        return self._place(point, width, _NEAR_PX, may_cross=False)

    def place_anywhere(self, point: Point, width: float) -> Place | None:
        """As a last resort the leader passes behind other things. None if the board is full."""
        tidy = self._place(point, width, 2 * _NEAR_PX, may_cross=False)
        return tidy or self._place(point, width, math.inf, may_cross=True)

    def _place(self, point: Point, width: float, reach_px: float, may_cross: bool) -> Place | None:
        """The nearest free place within reach, which is then taken."""
        for distance, dx, dy, across, down in _offsets():
            if distance > reach_px:
                break
            end = (point[0] + dx, point[1] + dy)
            box = (end[0] - across * width, end[1] - down * _HEIGHT_PX, width, _HEIGHT_PX)
            if not self._is_free(*box):
                continue
            needs_leader = distance > _ADJACENT_PX
            if needs_leader and not may_cross and self._crosses(point, end):
                continue
            if not needs_leader and self._is_ambiguous(point, *box):
                continue
            self._taken.add(box[0] - _GAP_PX, box[1], width + 2 * _GAP_PX, _HEIGHT_PX)
            self._solid.add(*box)
            self.add_line(point, end)
            return Place(box[0], box[1] + _HEIGHT_PX / 2, end if needs_leader else None)
        return None

    def _crosses(self, start: Point, end: Point) -> bool:
        """Whether a leader would pass through a label or another marker, once clear of its own."""
        passed = (at for at in _along(start, end) if math.dist(at, start) > _MARKER_RADIUS_PX)
        return any(self._solid.touches(x, y, 0, 0) for x, y in passed)

    def _is_free(self, left: float, top: float, width: float, height: float) -> bool:
        return (
            self._left <= left <= self._right - width
            and self._top <= top <= self._bottom - height
            and not self._taken.touches(left, top, width, height)
        )

    def _is_ambiguous(
        self, own: Point, left: float, top: float, width: float, height: float
    ) -> bool:
        """Whether a label with no leader could be taken for another marker's."""
        near = _ADJACENT_PX + 6
        return any(
            left - near < x < left + width + near and top - near < y < top + height + near
            for x, y in self._markers
            if math.dist((x, y), own) > 1
        )


def _along(start: Point, end: Point) -> Iterator[Point]:
    steps = int(math.dist(start, end) / 4) + 1
    for step in range(steps):
        share = step / steps
        yield start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])


@cache
def _offsets() -> list[tuple[float, float, float, float, float]]:
    """Nearest first: a distance, a step from the point, and where on the label that step lands."""
    offsets = []
    for distance in _DISTANCES_PX:
        directions = 8 if distance == _ADJACENT_PX else 16 if distance < 100 else 32
        angles = [2 * math.pi * turn / directions for turn in range(directions)]
        # Beside the point reads best. Next comes above it, where a frontier leaves room.
        for angle in sorted(angles, key=lambda a: (round(abs(math.sin(a)), 3), math.sin(a))):
            x, y = math.cos(angle), math.sin(angle)
            across = 0.0 if x > 0.01 else 1.0 if x < -0.01 else 0.5
            down = 0.0 if y > 0.5 else 1.0 if y < -0.5 else 0.5
            offsets.append((float(distance), distance * x, distance * y, across, down))
    return offsets
