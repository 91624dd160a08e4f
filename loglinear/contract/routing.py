"""scikit-learn's metadata routing: which extra arguments a search or a pipeline passes on."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from sklearn.utils.metadata_routing import MetadataRequest

Request = bool | str | None  # pass it, do not, pass it from another name, or refuse it
_METHODS = (
    "fit",
    "partial_fit",
    "score",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
)


def request_setter(method: str) -> Callable[..., Any]:
    """The `set_{method}_request` of a class."""

    def set_request(self: "Routed", **requests: Request) -> "Routed":
        return self._request(method, requests)

    set_request.__name__ = f"set_{method}_request"
    set_request.__doc__ = f"Say which arguments of `{method}` scikit-learn's routing passes on."
    return set_request


class Routed:
    """The requests are plain data, so that a pickle does not need scikit-learn."""

    _requests: Mapping[str, Mapping[str, Request]] = {}

    set_fit_request = request_setter("fit")
    set_score_request = request_setter("score")
    set_predict_request = request_setter("predict")

    def _metadata(self, method: str) -> list[str]:
        if not hasattr(self, method):
            return []
        given = inspect.signature(getattr(self, method)).parameters.values()
        return [p.name for p in given if p.name not in ("X", "y") and p.default is not p.empty]

    def _request(self, method: str, requests: Mapping[str, Request]) -> Self:
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                f"set_{method}_request needs sklearn.set_config(enable_metadata_routing=True)"
            )
        if unknown := [name for name in requests if name not in self._metadata(method)]:
            known = ", ".join(self._metadata(method)) or "no metadata"
            raise TypeError(f"{method} has no argument {unknown[0]!r}; it takes {known}")
        changes = {name: request for name, request in requests.items() if request is not UNCHANGED}
        wanted = {**self._requests, method: {**self._requests.get(method, {}), **changes}}
        self._routing(wanted)  # which refuses what is no request
        self._requests = wanted
        return self

    def _routing(self, requests: Mapping[str, Mapping[str, Request]]) -> "MetadataRequest":
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for name in self._metadata(method):
                alias = requests.get(method, {}).get(name)
                getattr(routing, method).add_request(param=name, alias=alias)
        return routing

    def get_metadata_routing(self) -> "MetadataRequest":
        """What the `set_…_request` methods asked for."""
        return self._routing(self._requests)
