"""Mixture: several stores, sampled in given proportions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._batches.weights import Weight, WeightSchedule
from tokmill._batches.windows import Tokens, as_store_or_array
from tokmill._store.token_store import TokenStore, data_of
from tokmill._store.tokmill_data import require_one_tokenizer


@exported
class Mixture(PickledAsArguments):
    """Weighted stores, which a loader takes as one: `Mixture({web: 0.7, code: 0.3})`.

    It also takes a list of stores, with `weights` that default to their lengths. Samples are
    assigned to the stores evenly and in proportion. Each store then follows the loader's order.

    A weight may be a dict by step, such as `{0: 0.9, 8000: 0.5}`. With `between="step"` it holds
    until the next step that is named, and with "linear" it moves evenly towards that one's.

    >>> mixture = tokmill.Mixture([[1] * 9, [2] * 9], weights=[0.75, 0.25])
    >>> x, y = next(iter(tokmill.WindowLoader(mixture, batch_size=4, context_length=1)))
    >>> sorted(x.flatten().tolist())
    [1, 1, 1, 2]
    """

    def __init__(
        self,
        stores: Mapping[Any, Weight] | Iterable[Tokens],
        weights: Iterable[Weight] | None = None,
        *,
        between: Literal["step", "linear"] = "step",
    ) -> None:
        if isinstance(stores, Mapping):
            if weights is not None:
                raise TypeError("give the weights either in the dict or as `weights`")
            weights = stores.values()
        if isinstance(weights, Mapping):
            raise TypeError("`weights` is a list; or give one dict, from each store to its weight")
        self.stores = tuple(map(as_store_or_array, stores))
        given = list(map(len, self.stores) if weights is None else weights)
        if len(given) != len(self.stores):
            raise ValueError(f"there are {len(self.stores)} stores but {len(given)} weights")
        self.weights = WeightSchedule.of(given, between).as_given()
        self.between = between
        require_one_tokenizer([data_of(s) for s in self.stores if isinstance(s, TokenStore)])

    def _arguments(self) -> dict[str, Any]:
        return {"stores": self.stores, "weights": self.weights, "between": self.between}
