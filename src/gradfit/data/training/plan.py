"""Which column of a table plays which part."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from gradfit.data.options import ReadOptions, Roles, several
from gradfit.data.readers.input import Heading, Input
from gradfit.data.readers.layout import Hints
from gradfit.data.readers.names import Finder
from gradfit.data.terms.features import Category, Number
from gradfit.data.terms.recipe import Encoding
from gradfit.data.types.convert import Converter
from gradfit.data.types.numerals import Markers
from gradfit.data.types.spellings import loose, tidy
from gradfit.errors import InputError
from gradfit.output.wording import listed, option, shown

_SINGLE_ROLES = ("target", "weights", "offset", "exposure")
# What pandas, readr and R's public tables call a first column that had no name.
_ROW_LABELS = ("Unnamed: 0", "...1", "rownames")


@dataclass(frozen=True)
class Plan:
    """The caller's ``Roles`` in the table's own names, and what its first rows showed. It holds no rows.

    arrays:          by role, the name that stands for values given beside a frame.
    features_chosen: whether the caller listed the features, so that none is left out as a copy.
    """

    target: str
    weights: str | None
    offset: str | None
    exposure: str | None
    features: tuple[str, ...]
    categorical: frozenset[str]
    arrays: dict[str, str]
    features_chosen: bool
    numeric_target: bool
    na: tuple[str, ...]
    date_format: str | None
    heading: Heading
    notes: tuple[str, ...]
    named: frozenset[str] = frozenset()
    documents: tuple[str, ...] = ()

    def document_arrays(self, batch: Any, converter: Converter, kept: Any) -> dict[Any, Any]:
        return {}

    @property
    def amounts(self) -> tuple[str, ...]:
        """The columns besides the features that must be numbers."""
        return tuple(filter(None, (self.weights, self.offset, self.exposure)))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.target, *self.amounts, *self.features)))

    def converter(self, source: Input) -> Converter:
        return Converter(Markers(self.na), self.date_format, source.whole_column)

    def encoding(self, numbers: tuple[Number, ...], categories: tuple[Category, ...]) -> Encoding:
        names = self.heading.names
        return Encoding(
            numbers,
            categories,
            offset=None if "offset" in self.arrays else self.offset,
            exposure=None if "exposure" in self.arrays else self.exposure,
            na=self.na,
            decimal=self.heading.decimal or None,
            date_format=self.date_format,
            unlabelled=None if self.heading.header else (len(names), names.index(self.target)),
        )


def role_arrays(roles: Roles) -> dict[str, Any]:
    """The roles that were given as values, not as columns."""
    given = {role: getattr(roles, role) for role in _SINGLE_ROLES}
    return {role: value for role, value in given.items() if not isinstance(value, str | Integral | None)}


def hints_of(roles: Roles) -> Hints:
    """The names that the caller used help to find the header."""
    given = [getattr(roles, role) for role in _SINGLE_ROLES]
    given += [*several(roles.features), *several(roles.exclude), *several(roles.categorical)]
    names = frozenset(loose(part) for name in given if isinstance(name, str) for part in (name, *name.split(",")))
    return Hints(names - {""}, Markers(roles.markers))


def make_plan(source: Input, roles: Roles, options: ReadOptions) -> Plan:
    table = source.table
    own = table.names[: len(table.names) - len(source.array_names)]
    finder = Finder(own, table.origin)
    if roles.target is None:
        raise InputError(
            f"Name the column to predict with {option('target')}: one of {listed([*map(shown, own)], 30)}."
        )
    single = {
        role: source.array_names.get(role) or finder.one(column, role)
        for role in _SINGLE_ROLES
        if (column := getattr(roles, role)) is not None
    }
    chosen, excluded, categorical = (
        finder.many(getattr(roles, role), role) for role in ("features", "exclude", "categorical")
    )
    _check_overlaps(single, chosen, categorical)
    left_out, notes = set(excluded), table.notes
    if roles.features is None:
        left_out |= set(single.values())
        if own and (table.row_labels or own[0] in _ROW_LABELS) and own[0] not in {*left_out, *categorical}:
            left_out.add(own[0])
            notes += (
                f"Left out the first column, as row labels. To use it, put {shown(own[0])} in {option('features')}.",
            )
        # In fit(frame, log(frame.price)) the price would predict itself, though the target is no copy of it.
        parent = getattr(roles.target, "name", None)
        if isinstance(parent, str) and (parent := tidy(parent)) in own and parent not in left_out:
            left_out.add(parent)
            notes += (f"Left out {shown(parent)}, whose name the target bears. To use it, rename the target.",)
    return Plan(
        target=single["target"],
        weights=single.get("weights"),
        offset=single.get("offset"),
        exposure=single.get("exposure"),
        features=tuple(name for name in (own if roles.features is None else chosen) if name not in left_out),
        categorical=frozenset(categorical),
        arrays=source.array_names,
        features_chosen=roles.features is not None,
        numeric_target=roles.target_kind == "numbers",
        na=roles.markers,
        date_format=options.date_format,
        heading=Heading.of(table),
        notes=notes,
        named=frozenset(chosen),
    )


def _check_overlaps(single: dict[str, str], features: list[str], categorical: list[str]) -> None:
    target = single["target"]
    for role, name in single.items():
        if role != "target" and (name == target or name in categorical):
            other = "the target" if name == target else "categorical"
            raise InputError(f"{shown(name)} can't be both the {role} and {other}.")
    if target in features:
        raise InputError(f"{shown(target)} is the target, so it can't be among {option('features')}.")
