"""python-crfsuite's trainer, over `compat.CRF`."""

import errno
import pickle
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from loglinear.compat.estimator import CRF, algorithm_named
from loglinear.compat.items import Items, ItemSequence, tokens
from loglinear.compat.log import Entry, HeldOut, Recorder, TrainingLog, line_of

Value = float | int | bool | str


class _Parameter(NamedTuple):
    default: Value  # whose type is the parameter's
    help: str


_UNUSED = "Accepted and unused: it does not move the optimum."
_TIGHTENS = "Below 1e-5, the fit stops within ten times this of the optimum."
_SHARED = {
    "feature.minfreq": _Parameter(0.0, "Drop each weight whose feature's values add up to less."),
    "feature.possible_states": _Parameter(False, "Weigh each attribute with every label."),
    "feature.possible_transitions": _Parameter(False, "Weigh every pair of labels."),
    "c2": _Parameter(1.0, "The penalty's factor on the sum of the squared weights."),
    "period": _Parameter(10, _UNUSED),
}
_PARAMETERS = {
    "lbfgs": {
        **_SHARED,
        "c1": _Parameter(0.0, "The penalty's factor on the sum of the absolute weights."),
        "max_iterations": _Parameter(2**31 - 1, "Stop after so many iterations."),
        "num_memories": _Parameter(6, _UNUSED),
        "epsilon": _Parameter(1e-5, _TIGHTENS),
        "delta": _Parameter(1e-5, _TIGHTENS),
        "linesearch": _Parameter("MoreThuente", _UNUSED),
        "max_linesearch": _Parameter(20, _UNUSED),
    },
    "l2sgd": {
        **_SHARED,
        "max_iterations": _Parameter(1000, _UNUSED),
        "delta": _Parameter(1e-6, _TIGHTENS),
        "calibration.eta": _Parameter(0.1, _UNUSED),
        "calibration.rate": _Parameter(2.0, _UNUSED),
        "calibration.samples": _Parameter(1000.0, _UNUSED),
        "calibration.candidates": _Parameter(10, _UNUSED),
        "calibration.max_trials": _Parameter(20, _UNUSED),
    },
}
_IN_ESTIMATOR = {
    "feature.minfreq": "min_freq",
    "feature.possible_states": "all_possible_states",
    "feature.possible_transitions": "all_possible_transitions",
}


class _Instance(NamedTuple):
    features: bytes  # a pickle: compact, and safe from what the caller does next with its dicts
    labels: list[str]
    group: int


class Trainer:
    """Collects sequences, and trains a CRFsuite model file on them."""

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, Value] | None = None,
        verbose: bool = True,
    ) -> None:
        self.verbose, self.logparser = verbose, TrainingLog()
        self.clear()
        self.select(algorithm or "lbfgs")
        self.set_params(params or {})

    def append(self, xseq: Items | ItemSequence, yseq: Iterable[str], group: int = 0) -> None:
        """Add a sequence and its labels. `train` can hold a `group` out."""
        items = [_held(token) for token in tokens(xseq)]
        labels = [y.decode() if isinstance(y, bytes) else y for y in yseq]
        if len(items) != len(labels):
            raise ValueError(
                f"a sequence has {len(items)} tokens but {len(labels)} labels: "
                "the lengths must match"
            )
        self._instances.append(_Instance(pickle.dumps(items), labels, group))

    def clear(self) -> None:
        """Forget the sequences."""
        self._instances: list[_Instance] = []

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose "lbfgs" or "l2sgd", which reach the same optimum, and reset the parameters."""
        if type != "crf1d":
            raise ValueError(f"type must be 'crf1d', not {type!r}")
        self._algorithm = algorithm_named(algorithm)
        self._values: dict[str, Value] = {}

    def params(self) -> list[str]:
        """The names of the algorithm's parameters."""
        return list(_PARAMETERS[self._algorithm])

    def _parameter(self, name: str) -> _Parameter:
        if name not in self.params():
            known = ", ".join(self.params())
            raise ValueError(f"{self._algorithm} has no parameter {name!r}; it has {known}")
        return _PARAMETERS[self._algorithm][name]

    def help(self, name: str) -> str:
        """What a parameter does."""
        return self._parameter(name).help

    def get(self, name: str) -> Value:
        """A parameter's value."""
        return self._values.get(name, self._parameter(name).default)

    def get_params(self) -> dict[str, Value]:
        """Every parameter's value."""
        return {name: self.get(name) for name in self.params()}

    def set(self, name: str, value: Value) -> None:
        """Set a parameter. A number may be given as text."""
        kind = type(self._parameter(name).default)
        try:
            self._values[name] = str(value) if kind is str else kind(float(value))
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{name} must be a number, not {value!r:.60}") from None

    def set_params(self, params: Mapping[str, Value]) -> None:
        """Set several parameters."""
        for name, value in params.items():
            self.set(name, value)

    def train(self, model: str | PathLike[str], holdout: int = -1) -> None:
        """Train and write the file `model`, unless it is "". Group `holdout` is only scored."""
        if model and not Path(model).resolve().parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "there is no folder for the model", str(model))
        held = [one for one in self._instances if one.group == holdout >= 0]
        used = [one for one in self._instances if not one.group == holdout >= 0]
        named = {_IN_ESTIMATOR.get(k, k.replace(".", "_")): v for k, v in self._values.items()}
        crf = CRF(self._algorithm, model_filename=model or None).set_params(**named)
        recorder = Recorder(HeldOut(*_data(held)) if held else None, self._report)
        self.logparser = recorder.log
        self._tell("on_start", f"Training on {len(used):,} sequences\n")
        crf._fit(*_data(used), None, recorder)
        self._tell("on_optimization_end", f"{crf.crf_.result_.stop}\n")
        self._tell("on_end", f"Wrote {model}\n" if model else "")

    def _report(self, entry: Entry) -> None:
        self._tell("on_iteration", line_of(entry) + "\n", entry)

    def _tell(self, event: str, log: str, *details: Entry) -> None:
        self.message(log)
        if self.verbose:
            getattr(self, event)(log, *details)

    def message(self, message: str) -> None:
        """Override this to receive each line of the log."""

    def on_start(self, log: str) -> None:
        """Called, if `verbose`, before training."""
        print(log, end="")

    def on_iteration(self, log: str, info: Entry) -> None:
        """Called, if `verbose`, with each entry of `logparser.iterations`."""
        print(log, end="")

    def on_optimization_end(self, log: str) -> None:
        """Called, if `verbose`, with the reason why training stopped."""
        print(log, end="")

    def on_end(self, log: str) -> None:
        """Called, if `verbose`, last of all."""
        print(log, end="")


def _held(token: object) -> object:
    """A list in place of a token's generator or view, which cannot be pickled."""
    return list(token) if isinstance(token, Iterator | KeysView | ValuesView | ItemsView) else token


def _data(instances: list[_Instance]) -> tuple[Iterator[Items], list[list[str]]]:
    return (pickle.loads(one.features) for one in instances), [one.labels for one in instances]
