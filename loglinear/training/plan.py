"""Which solvers run, in which order and precision."""

from typing import NamedTuple

# Work, in entries times labels, under which full precision costs next to nothing: for any model,
# and for a classifier whose Hessian is small enough to solve with.
_TINY_WORK, _SMALL_WORK, _FEW_WEIGHTS = 20_000, 1_000_000, 300
_FINE_TOL = 1e-5  # below it, float32 would only have to hand over to float64
_LARGE_VALUE = 1e4  # beside values near 1, float32 would lose the small ones' share of a score
_FEW_ATTRIBUTES = 128  # up to here the preconditioner of L-BFGS is nearly the Hessian itself
_PATIENCE = 200  # iterations still needed, at its pace so far, for which a solver gives way


class Size(NamedTuple):
    """What is known of a fit before its data is laid out."""

    weights: int
    work: int  # entries times labels
    largest: float  # of the values; infinite for a matrix that is in float64 already
    flat: bool  # each output is one cell, so that Hessians are cheap
    gaussian: bool  # l2 is not 0
    l1: bool


class Facts(NamedTuple):
    """What the choice of solvers depends on."""

    solver: str
    able: frozenset[str]  # the solvers that can take the problem
    narrow: bool  # the data is in float32
    polish: bool
    flat: bool
    dense: bool
    attributes: int
    l1: bool
    strongly_convex: bool  # every weight but the bias has a Gaussian prior


class Stage(NamedTuple):
    """One solver's turn, which starts where the last ended. No stage runs once `tol` is proven."""

    solver: str
    wide: bool  # in float64
    patience: float = float("inf")
    polish: bool = False  # past tol, to full precision


def wants_polish(size: Size) -> bool:
    """Whether full precision costs next to nothing, or the fit is a statistical estimate."""
    penalised = size.gaussian or size.l1
    few = size.flat and size.weights <= _FEW_WEIGHTS
    return size.work <= _TINY_WORK or (few and (size.work <= _SMALL_WORK or not penalised))


def needs_float64(size: Size, tol: float) -> bool:
    """Whether to start in float64. Without l2, a bound needs a gradient exact to `tol`."""
    return wants_polish(size) or not size.gaussian or tol < _FINE_TOL or size.largest > _LARGE_VALUE


def plan(facts: Facts) -> list[Stage]:
    """The stages of a fit. The last one is in float64, and never gives way."""
    *quick, sure = [facts.solver] if facts.solver != "auto" else _solvers(facts)
    stages = [Stage(name, not facts.narrow, _PATIENCE) for name in quick]
    stages += [Stage(sure, False)] * facts.narrow
    return [*stages, Stage(sure, True, polish=facts.polish)]


def _solvers(facts: Facts) -> list[str]:
    """The quickest solver for such a problem, and then the one that hard ones slow least."""
    sure = "newton" if "newton" in facts.able and (facts.flat or facts.polish) else "lbfgs"
    if facts.polish:
        return [sure] if facts.flat or sure == "lbfgs" else ["lbfgs", sure]
    if "dual" in facts.able and not facts.dense and facts.attributes > _FEW_ATTRIBUTES:
        return ["dual", sure]
    if sure == "newton" and (facts.dense if facts.l1 else facts.strongly_convex):
        return ["lbfgs", sure]
    return [sure]
