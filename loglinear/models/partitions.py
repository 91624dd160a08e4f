"""Dask bags and data frames as tasks, one for each set of matching partitions."""

import functools
import itertools
import operator
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from loglinear.features.sites import TemplateError


def over_partitions(function: Callable[..., Any], arguments: Mapping[str, Any]) -> list[Any]:
    """A delayed `function(number, **partitions)` for each partition of the arguments.

    None and functions are passed as they are. The tasks that read a partition are fused with the
    call where they can be, so a partition that is a generator streams through it.
    """
    from dask.bag import Bag

    whole = {name: v for name, v in arguments.items() if v is None or callable(v)}
    split = {name: v for name, v in arguments.items() if name not in whole}
    graph: dict[Any, Any] = {}
    keys, fields = {}, {}
    for name, collection in split.items():
        if not (isinstance(collection, Bag) or hasattr(collection, "divisions")):
            raise TypeError(
                f"{name} is a {type(collection).__name__}, but with Dask input every argument must "
                "be a Dask bag, data frame or series, with matching partitions"
            )
        graph.update(collection.__dask_graph__())
        keys[name], fields[name] = _unplucked(graph, collection.__dask_keys__())
    if len(set(map(len, keys.values()))) > 1:
        counts = ", ".join(f"{name} has {len(some)}" for name, some in keys.items())
        raise ValueError(
            f"the partitions do not match: {counts}. Take them all from one collection, "
            "as with pairs.pluck(0) and pairs.pluck(1)"
        )
    sources = list(dict.fromkeys(keys.values()))
    picks = {name: (sources.index(keys[name]), fields[name]) for name in split}
    layer = f"loglinear-read-{uuid.uuid4().hex}"
    for number, parts in enumerate(zip(*sources, strict=True)):
        call = functools.partial(function, number, **whole)
        graph[layer, number] = (functools.partial(_call, call, number, picks), *parts)
    return Bag(graph, layer, len(sources[0])).to_delayed()


def _unplucked(graph: Mapping[Any, Any], keys: list[Any]) -> tuple[tuple[Any, ...], Any]:
    """For `bag.pluck(field)`, the keys of `bag` and the field; otherwise these keys and None.

    Left to Dask, each pluck would make a list of its own, and the first would use up a generator.
    """
    from dask.bag.core import pluck

    parents = []
    for key in keys:
        match graph.get(key):
            case (_, (function, int() | str() as field, parent)) if function is pluck:
                parents.append(parent)
            case _:
                return tuple(keys), None
    return tuple(parents), field


def _call(
    function: Callable[..., Any], number: int, picks: Mapping[str, tuple[int, Any]], *parts: Any
) -> Any:
    given = {}
    for source, part in enumerate(parts):
        fields = {name: field for name, (used, field) in picks.items() if used == source}
        copies = (
            itertools.tee(part, len(fields)) if isinstance(part, Iterator) else [part] * len(fields)
        )
        for (name, field), copy in zip(fields.items(), copies, strict=True):
            given[name] = copy if field is None else map(operator.itemgetter(field), copy)
    with naming(number):
        return function(**given)


@contextmanager
def naming(partition: int) -> Iterator[None]:
    """Make an error say which partition it came from. Examples are numbered within it."""
    try:
        yield
    except Exception as error:
        if type(error) in (TemplateError, ValueError, TypeError):
            error.args = (f"partition {partition}: {error}",)
        else:  # its arguments may be more than a message
            error.add_note(f"in partition {partition}")
        raise
