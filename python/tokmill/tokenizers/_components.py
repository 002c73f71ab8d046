"""A Tokenizer's components as objects of the tokenizers package, for callers that have it.

tokenizers shares a component with whoever has fetched or assigned it. So we keep those objects, and
follow their changes.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from tokmill._base.errors import refuse
from tokmill._base.optional import import_extra
from tokmill.tokenizers._state import State

_BASE_CLASSES = {
    "model": ("models", "Model"),
    "normalizer": ("normalizers", "Normalizer"),
    "pre_tokenizer": ("pre_tokenizers", "PreTokenizer"),
    "post_processor": ("processors", "PostProcessor"),
    "decoder": ("decoders", "Decoder"),
}


def load_original(text: str) -> Any:
    """Returns a tokenizers.Tokenizer. It is built from its state, as the loaders may be patched."""
    tokenizers = import_extra("tokenizers", None, "a tokenizer's components, as objects,")
    original = tokenizers.Tokenizer(tokenizers.models.BPE())
    original.__setstate__(text.encode())
    return original


def describe(name: str, component: Any) -> bytes | None:
    """Returns a component's JSON."""
    if component is None and name != "model":
        return None
    module, kind = _BASE_CLASSES[name]
    base = getattr(import_extra(f"tokenizers.{module}", None, f"setting the {name}"), kind)
    if not isinstance(component, base):
        raise TypeError(
            f"the {name} must be a tokenizers.{module}.{kind}, not {type(component).__name__}"
        )
    if getattr(component, "alpha", None):
        refuse("Unigram's sampling, which is random")
    try:
        return bytes(component.__getstate__())
    except Exception:  # tokenizers raises nothing more particular
        refuse(f"a {name} that is written in Python")


class SharedComponents:
    """The components that a caller has fetched or assigned, watched for changes."""

    def __init__(self) -> None:
        import_extra("tokenizers", None, "a tokenizer's components, as objects,")
        from tokmill.tokenizers import _changes

        _changes.watch_classes()
        self._changes, self._latest_change = _changes, _changes.latest
        self.objects: dict[str, Any] = {}
        self._outlines: dict[str, object] = {}

    def get(self, name: str, state: State) -> Any:
        if name not in self.objects:
            content = {"model": {"type": "BPE", "vocab": {}, "merges": []}}
            original = load_original(json.dumps(content | {name: state.section(name)}))
            self.keep(name, getattr(original, name))
        return self.objects[name]

    def keep(self, name: str, component: Any) -> None:
        self.objects[name], self._outlines[name] = component, self._changes.outline_of(component)

    def may_have_changed(self) -> bool:
        return self._latest_change is not self._changes.latest

    def refresh(self, state: State) -> State:
        latest_change = self._changes.latest
        outlines = {
            name: self._changes.outline_of(component) for name, component in self.objects.items()
        }
        for name, component in self.objects.items():
            if outlines[name] != self._outlines[name]:
                before = state
                state = state.with_component(name, describe(name, component))
                if name == "normalizer":
                    state = replace(state, outdated_token=_outdated_token(before, component))
        self._outlines, self._latest_change = outlines, latest_change
        return state


def _outdated_token(before: State, normalizer: Any) -> str | None:
    """Returns an added token whose normalized form differs under the changed normalizer."""
    earlier = SharedComponents().get("normalizer", before)
    for entry in before.pipeline.added.entries.values():
        text = entry.content
        if entry.normalized and earlier.normalize_str(text) != normalizer.normalize_str(text):
            return text
    return before.outdated_token
