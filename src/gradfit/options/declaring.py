"""How an option is declared: as a field of a frozen dataclass, which checks it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Self

from gradfit.errors import InputError
from gradfit.options import kinds
from gradfit.options.kinds import Kind
from gradfit.output.wording import brief, option_name


class Option(NamedTuple):
    """``advice`` is added to the message that refuses a value."""

    kind: Kind
    help: str
    default: Any = None
    advice: Callable[[], str] = str

    def checked(self, name: str, value: Any) -> Any:
        """The value in its usual spelling. ``name`` is what the caller knows the option as."""
        if value is self.default:
            return value
        usual = self.kind.convert(value)
        if not self.kind.accepts(usual):
            message = f"{option_name(name)} must be {self.kind.expected}, not {brief(value)}. {self.advice()}"
            raise InputError(message.rstrip())
        return usual


def declare(kind: Kind, help: str, default: Any = None, advice: Callable[[], str] = str) -> Any:
    """A field of an ``OptionGroup`` that users can set."""
    return field(default=default, metadata={"option": Option(kind, help, default, advice)})


def checked_switch(name: str, value: Any) -> bool:
    """For True-or-False arguments outside ``fit``, where "no" must not pass for True."""
    return bool(Option(kinds.SWITCH, "", False).checked(name, value))


class OptionGroup:
    """A frozen dataclass whose fields are declared options. They are checked when it is made."""

    declared: ClassVar[dict[str, Option]]

    def __post_init__(self) -> None:
        values = vars(self)
        for name, declared in self.declared.items():
            if values[name] is not declared.default:
                values[name] = declared.checked(name, values[name])

    @classmethod
    def of(cls, given: Mapping[str, Any], **internal: Any) -> Self:
        """From those of the given options that belong to this group."""
        return cls(**{name: value for name, value in given.items() if name in cls.declared}, **internal)
