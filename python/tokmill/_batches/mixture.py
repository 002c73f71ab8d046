"""Several stores, sampled in fixed proportions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._batches.windows import Tokens, as_store_or_array
from tokmill._facade import definition_of
from tokmill._formats.fingerprint import fingerprint
from tokmill._store.reader import TokenStore, data_of


@exported
class Mixture(PickledAsArguments):
    """Goes where a store goes in a loader: `Mixture({web: 0.7, code: 0.3})`.

    It also takes a list of stores, with `weights` that default to their lengths. Samples go to the
    stores evenly and in proportion. Each store then follows the loader's order on its own.

    >>> mixture = tokmill.Mixture([[1] * 9, [2] * 9], weights=[0.75, 0.25])
    >>> x, y = next(iter(tokmill.WindowLoader(mixture, batch_size=4, context_length=1)))
    >>> sorted(x.flatten().tolist())
    [1, 1, 1, 2]
    """

    def __init__(
        self, stores: Mapping[Any, float] | Iterable[Tokens], weights: Iterable[float] | None = None
    ) -> None:
        if isinstance(stores, Mapping):
            if weights is not None:
                raise TypeError("give the weights either in the dict or as `weights`")
            weights = stores.values()
        if isinstance(weights, Mapping):
            raise TypeError("`weights` is a list; or give one dict, from each store to its weight")
        self.stores = tuple(map(as_store_or_array, stores))
        given = list(map(float, map(len, self.stores) if weights is None else weights))
        if len(given) != len(self.stores):
            raise ValueError(f"there are {len(self.stores)} stores but {len(given)} weights")
        if not all(0 <= weight < math.inf for weight in given) or not any(given):
            raise ValueError("weights must be finite and not negative, and one must be above 0")
        self.weights = tuple(given)
        _refuse_different_tokenizers([s for s in self.stores if isinstance(s, TokenStore)])

    def _arguments(self) -> dict[str, Any]:
        return {"stores": self.stores, "weights": self.weights}


def _refuse_different_tokenizers(stores: list[TokenStore]) -> None:
    by_recorded = {data_of(store).tokenizer_fingerprint: store for store in stores}
    by_recorded.pop(None, None)
    if len(by_recorded) < 2:
        return
    # An older store has a fingerprint of another kind, so the tokenizers themselves are compared.
    made_by = {
        fingerprint(definition_of(store.encoding)): store.path
        for store in by_recorded.values()
        if store.encoding is not None
    }
    if len(made_by) > 1:
        first, second, *_ = made_by.values()
        raise ValueError(
            f"{first} and {second} were made with different tokenizers; "
            "prepare them with the same encoding"
        )
