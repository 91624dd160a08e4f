"""The matrix A of many minibatches in one piece, for solvers that take its rows out of order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from loglinear.encoding.minibatch import Minibatch
from loglinear.engine.arrays import Array, offsets
from loglinear.engine.blocks import NODES, CellBlock, ConstantBlock, DenseBlock, SparseBlock
from loglinear.engine.layout import Layout
from loglinear.engine.rows import SparseRows, join, sparse, stack
from loglinear.training.objective import Objective


class Design(NamedTuple):
    """Rows against one table, in which the grids' tables lie end to end, and single weights."""

    rows: SparseRows  # for each site
    cells: Array  # of the nodes, by rising site
    ids: Array  # the weight that meets each of those cells
    values: Array  # empty if all are 1

    def astype(self, dtype: DTypeLike) -> "Design":
        """With values of one type."""
        rows = self.rows._replace(values=self.rows.values.astype(dtype, copy=False))
        return Design(rows, self.cells, self.ids, self.values.astype(dtype, copy=False))


def has_design(objective: Objective) -> bool:
    """Whether A is such rows and single weights, with the same edges at every site."""
    known = {SparseBlock, DenseBlock, CellBlock, ConstantBlock}
    return objective.totals.blocks <= known and not objective.problem.own_edges


def first_rows(layout: Layout, skipped: int = 0) -> Array:
    """Where each grid starts in the one table, which leaves out the first `skipped` grids."""
    grids = enumerate(layout.grids)
    return offsets([g.shape[0] * (g.target == NODES and n >= skipped) for n, g in grids])


def design_of(batches: Sequence[Minibatch], layout: Layout, width: int, skipped: int = 0) -> Design:
    """The batches' blocks, joined."""
    firsts, sites = first_rows(layout, skipped), offsets([batch.bounds[-1] for batch in batches])
    rows = stack([_rows(batch, firsts) for batch in batches])
    singles = [
        (block, first * width)
        for batch, first in zip(batches, sites.tolist(), strict=False)
        for block in batch.blocks
        if isinstance(block, CellBlock)
    ]
    none = np.empty(0, np.uint32)
    cells = np.concatenate([none, *(block.cells + np.uint32(first) for block, first in singles)])
    ids = np.concatenate([none, *(block.ids for block, _ in singles)])
    values = np.empty(0)
    if any(len(block.amounts) for block, _ in singles):
        values = np.concatenate(
            [b.amounts if len(b.amounts) else np.ones(len(b.ids), "f") for b, _ in singles]
        )
    if len(singles) > len({first for _, first in singles}):
        order = np.argsort(cells // width, stable=True)
        cells, ids, values = cells[order], ids[order], values[order] if len(values) else values
    return Design(rows, cells, ids, values)


def _rows(batch: Minibatch, firsts: Array) -> SparseRows:
    parts = []
    for block in batch.blocks:
        first = int(firsts[block.operand - 1])
        if isinstance(block, SparseBlock | DenseBlock) and first < firsts[block.operand]:
            rows = block.rows if isinstance(block, SparseBlock) else sparse(block.matrix)
            parts.append(rows._replace(ids=rows.ids + np.uint32(first)) if first else rows)
    nothing = SparseRows(np.zeros(batch.bounds[-1] + 1, np.int64), np.empty(0, np.uint32))
    return join(parts or [nothing])
