"""The solvers, by the name that `solver=` takes. Each is a file that yields iterates."""

from loglinear.training.iterate import Solver
from loglinear.training.solvers import dual, newton, pruned, scaling, working_set

SOLVERS: dict[str, Solver] = {
    "lbfgs": working_set.SOLVER,
    "newton": newton.SOLVER,
    "dual": dual.SOLVER,
    "pruned": pruned.SOLVER,
    "iis": scaling.IMPROVED,
    "gis": scaling.GENERALISED,
}
