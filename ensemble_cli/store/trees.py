"""scikit-learn's own trees, which one version cannot build from what an earlier one stored."""

from functools import cache
from typing import Any

import numpy as np

NAME = "sklearn.tree._tree", "Tree"


class Nodes:
    """Takes what the compiled tree stored."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state

    def renewed(self) -> tuple[Any, dict[str, Any]]:
        """Also the estimator's unset attributes. A new tree of one split shows what both lack."""
        new = _one_split(self.arguments[0])
        kind, arguments, state = new.tree_.__reduce__()
        old = self.state["nodes"]
        nodes = state["nodes"][(old["left_child"] < 0).astype(int)]  # its split, or its leaf
        for field in old.dtype.names:
            nodes[field] = old[field]
        tree = kind(*self.arguments, *arguments[len(self.arguments) :])
        tree.__setstate__(self.state | {"nodes": nodes})
        return tree, {name: None for name, value in vars(new).items() if value is None}


@cache
def _one_split(columns: int) -> Any:
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor().fit(np.outer([0, 1], np.ones(columns)), [0, 1])


def renew(item: Any, seen: set[int]) -> dict[str, Any]:
    """At any depth of an estimator. Gives the attributes that a forest of them needs too."""
    is_estimator, unset = hasattr(item, "get_params") and not isinstance(item, type), {}
    if is_estimator and isinstance(getattr(item, "tree_", None), Nodes):
        item.tree_, unset = item.tree_.renewed()
    elif (is_estimator or isinstance(item, list | tuple | dict)) and id(item) not in seen:
        seen.add(id(item))
        parts = vars(item) if is_estimator else item
        for part in parts.values() if isinstance(parts, dict) else parts:
            unset |= renew(part, seen)
    elif isinstance(item, np.ndarray) and item.dtype.hasobject:
        for part in item.flat:
            unset |= renew(part, seen)
    if is_estimator:
        vars(item).update({name: None for name in unset if not hasattr(item, name)})
    return unset
