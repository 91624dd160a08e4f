"""The columns of A, and the kernels that walk them for a classifier's quadratic model.

Cells are numbered label by label: label · sites + site. With z = A · d, an example's weight s and
its probabilities p, the model keeps changes = s · p ⊙ z and means = √s · p · z, so that
Cov · z = changes − √s · p · means.
"""

from typing import NamedTuple

import numpy as np

from loglinear.engine.arrays import Array
from loglinear.engine.jit import inline, kernel
from loglinear.engine.vectors import item
from loglinear.training.solvers.design import Design


class Columns(NamedTuple):
    """A column for each row of the table, and then for each weight if any is single."""

    starts: Array
    cells: Array  # for a row of the table, those of its first label
    examples: Array
    values: Array  # empty if all are 1

    @classmethod
    def of(cls, design: Design, rows: int, weights: int, width: int, sizes: Array) -> "Columns":
        """The transpose of a design whose examples have `sizes` sites."""
        (indptr, ids, values), sites = design.rows, design.rows.height
        cells = np.repeat(np.arange(sites, dtype=np.uint32), np.diff(indptr))
        if single := len(design.ids):
            site, label = np.divmod(design.cells, np.uint32(width))
            ids = np.append(ids, design.ids + np.uint32(rows))
            cells = np.append(cells, label * np.uint32(sites) + site)
            if len(values) or len(design.values):
                given = design.values if len(design.values) else np.ones(single)
                values = np.append(design.rows.full_values(), given)
        values = values.astype(float, copy=False)
        starts = np.zeros(rows + weights * bool(single) + 2, np.int64)
        columns = cls(
            starts, sorted_cells := np.empty_like(cells), sorted_cells, np.empty_like(values)
        )
        _transpose(ids, cells, values, columns)
        if single or sites > len(sizes):
            owners = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
            return columns._replace(examples=owners[columns.cells % sites])
        return columns


class Quadratic(NamedTuple):
    """For independent cells, `variances` is s · p · (1 − p), with no roots or means."""

    variances: Array  # s · p
    roots: Array  # √s · p
    changes: Array
    means: Array


class Working(NamedTuple):
    """Some weights, taken in `order`: where their columns lie, and their part of the problem."""

    order: Array
    starts: Array
    stops: Array
    bases: Array  # added to the cells of a column
    origin: Array
    point: Array
    gradient: Array  # at the origin
    l1: Array
    l2: Array
    diagonal: Array


@kernel
def _transpose(ids: Array, cells: Array, values: Array, out: Columns) -> None:
    starts = out.starts
    for e in range(len(ids)):
        starts[np.uintp(ids[e]) + np.uintp(2)] += 1
    for j in range(2, len(starts)):
        starts[j] += starts[j - 1]
    for e in range(len(ids)):
        column = np.uintp(ids[e]) + np.uintp(1)
        at = np.uintp(starts[column])
        starts[column] += 1
        out.cells[at] = cells[e]
        if len(values):
            out.values[at] = values[e]


@inline
def _value(columns: Columns, e: int) -> float:
    return item(columns.values, e) if len(columns.values) else 1.0


@inline
def _slope(columns: Columns, model: Quadratic, working: Working, j: int) -> float:
    """(H · d)ⱼ."""
    total, base = 0.0, item(working.bases, j)
    for e in range(item(working.starts, j), item(working.stops, j)):
        cell = base + item(columns.cells, e)
        change = item(model.changes, cell)
        if len(model.means):
            change -= item(model.roots, cell) * item(model.means, item(columns.examples, e))
        total += change * _value(columns, e)
    return total


@inline
def _add(columns: Columns, model: Quadratic, working: Working, j: int, step: float) -> None:
    """dⱼ += step."""
    base = item(working.bases, j)
    for e in range(item(working.starts, j), item(working.stops, j)):
        cell, amount = np.uintp(base + item(columns.cells, e)), step * _value(columns, e)
        model.changes[cell] += amount * model.variances[cell]
        if len(model.means):
            model.means[item(columns.examples, e)] += amount * model.roots[cell]


@kernel
def diagonal(columns: Columns, model: Quadratic, working: Working) -> None:
    """Fill the diagonal of H + l2. An example's entries in a column lie together."""
    for j in working.order:
        squares = means = mean = 0.0
        for e in range(working.starts[j], working.stops[j]):
            cell, value = working.bases[j] + item(columns.cells, e), _value(columns, e)
            squares += value * value * item(model.variances, cell)
            if len(model.means):
                mean += value * item(model.roots, cell)
                if e + 1 == working.stops[j] or columns.examples[e + 1] != columns.examples[e]:
                    means, mean = means + mean * mean, 0.0
        working.diagonal[j] = max(squares - means, 1e-14 * squares) + working.l2[j] + 1e-100


@kernel
def sweep(columns: Columns, model: Quadratic, working: Working) -> tuple[float, float]:
    """Minimise along each weight in turn. Return twice the gain, and the steepest slope met."""
    gain = steepest = 0.0
    for n in range(len(working.order)):
        j = np.uintp(working.order[n])
        point, curvature = working.point[j], working.diagonal[j]
        slope = working.gradient[j] + working.l2[j] * (point - working.origin[j])
        free = point - (slope + _slope(columns, model, working, j)) / curvature
        reach = working.l1[j] / curvature
        working.point[j] = max(free - reach, 0.0) + min(free + reach, 0.0)
        step = working.point[j] - point
        if step:
            _add(columns, model, working, j, step)
            gain, steepest = gain + curvature * step * step, max(steepest, curvature * abs(step))
    return gain, steepest


@kernel
def spread(columns: Columns, model: Quadratic, working: Working, direction: Array) -> None:
    """d ← direction."""
    model.changes[:] = 0
    model.means[:] = 0
    for j in working.order:
        _add(columns, model, working, j, item(direction, j))


@kernel
def slopes(columns: Columns, model: Quadratic, working: Working, out: Array) -> None:
    """out ← H · d."""
    for j in working.order:
        out[np.uintp(j)] = _slope(columns, model, working, j)
