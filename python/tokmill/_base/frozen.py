"""Frozen dataclasses, without the import that would take a third of the start-up time."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda kind: kind


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Frozen:
    """An immutable value. A subclass's annotations are its fields, which are given by keyword."""

    fields: ClassVar[dict[str, str]] = {}  # each field's name and annotation

    def __init_subclass__(cls) -> None:
        own = {
            name: str(getattr(kind, "__name__", kind)) for name, kind in cls.__annotations__.items()
        }
        cls.fields = cls.fields | own

    def __init__(self, **values: Any) -> None:
        for name in self.fields:
            vars(self)[name] = values.pop(name) if name in values else getattr(type(self), name)
        if values:
            raise TypeError(f"{type(self).__name__} has no field {min(values)}")

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.as_dict() | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; use replace()")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"
