"""Which column of a table plays which part."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from gradfit.errors import InputError
from gradfit.tables.options import Roles, several
from gradfit.tables.readers.input import Input
from gradfit.tables.readers.names import Finder
from gradfit.tables.values.spellings import loose, tidy
from gradfit.wording import listed, shown

_SINGLE_ROLES = ("target", "weights", "offset", "exposure")
# What pandas, readr and R's public tables call a first column that had no name.
_ROW_LABELS = ("Unnamed: 0", "...1", "rownames")


@dataclass(frozen=True)
class Plan:
    """The caller's ``Roles`` in the table's own names."""

    target: str
    weights: str | None
    offset: str | None
    exposure: str | None
    features: tuple[str, ...]
    categorical: frozenset[str]
    notes: tuple[str, ...]

    @property
    def amounts(self) -> tuple[str, ...]:
        """The columns besides the features that must be numbers."""
        return tuple(filter(None, (self.weights, self.offset, self.exposure)))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.target, *self.amounts, *self.features)))


def role_arrays(roles: Roles) -> dict[str, Any]:
    """The roles that were given as values, not as columns."""
    given = {role: getattr(roles, role) for role in _SINGLE_ROLES}
    return {role: value for role, value in given.items() if not isinstance(value, str | Integral | None)}


def expected_names(roles: Roles) -> frozenset[str]:
    """The names that the caller used, which help to find the header."""
    given = [getattr(roles, role) for role in _SINGLE_ROLES]
    given += [*several(roles.features), *several(roles.exclude), *several(roles.categorical)]
    return frozenset(loose(part) for name in given if isinstance(name, str) for part in (name, *name.split(","))) - {""}


def make_plan(source: Input, roles: Roles) -> Plan:
    table = source.table
    own = table.names[: len(table.names) - len(source.array_names)]
    finder = Finder(own, table.origin)
    if roles.target is None:
        raise InputError(f"Name the column to predict with --target: one of {listed([*map(shown, own)], 30)}.")
    single = {
        role: source.array_names.get(role) or finder.one(column, f"--{role}")
        for role in _SINGLE_ROLES
        if (column := getattr(roles, role)) is not None
    }
    target = single["target"]
    chosen, excluded, categorical = (
        finder.many(getattr(roles, role), f"--{role}") for role in ("features", "exclude", "categorical")
    )
    for role, name in single.items():
        if role != "target" and (name == target or name in categorical):
            raise InputError(
                f"{shown(name)} can't be both the {role} and {'the target' if name == target else 'categorical'}."
            )
    if target in chosen:
        raise InputError(f"{shown(target)} is the target, so it can't be among --features.")
    notes: tuple[str, ...] = ()
    left_out = set(excluded)
    if roles.features is None:
        left_out |= set(single.values())
        if own and (table.row_labels or own[0] in _ROW_LABELS) and own[0] not in {*left_out, *categorical}:
            left_out.add(own[0])
            notes = (f"Left out the first column, as row labels. To use it, put {shown(own[0])} in --features.",)
        # In fit(frame, frame.price) or fit(frame, log(frame.price)), the price would predict itself.
        parent = getattr(roles.target, "name", None)
        if isinstance(parent, str) and (parent := tidy(parent)) in own and parent not in left_out:
            left_out.add(parent)
            notes += (f"Left out {shown(parent)}, whose name the target bears. To use it, rename the target.",)
    features = tuple(name for name in (own if roles.features is None else chosen) if name not in left_out)
    weights, offset, exposure = map(single.get, _SINGLE_ROLES[1:])
    return Plan(target, weights, offset, exposure, features, frozenset(categorical), notes)
