"""Which column of a table plays which part."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

from gradfit.data.readers.header import Hints
from gradfit.data.readers.input import Heading, Input
from gradfit.data.readers.names import Finder, series_name, split_names
from gradfit.data.terms.calls import FactorCall
from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.expressions import bare_column, columns_of, parts_of
from gradfit.data.terms.formula import Formula, parse_formula
from gradfit.data.terms.grammar import has_tilde, names_in
from gradfit.data.terms.text import Documents
from gradfit.data.types.cells import Batch, Request
from gradfit.data.types.convert import Converter
from gradfit.data.types.numerals import Markers
from gradfit.data.types.spellings import loose, tidy
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.options import ReadOptions, Roles, several
from gradfit.output.wording import listed, option, shown

_SINGLE_ROLES = ("target", "weights", "offset", "exposure", "trials", "groups", "time")
GROUPINGS = ("cluster", "cluster2", "groups")
# What pandas, readr and R's public tables call a first column that had no name.
_ROW_LABELS = ("Unnamed: 0", "...1", "rownames")


@dataclass(frozen=True)
class Plan:
    """The caller's ``Roles`` in the table's own names, and what its first rows showed. It holds no rows.

    target:          the target's column or, if ``response`` computes the target, the first of its columns.
    extras:          by role, the columns that blocks carry beside X.
    features:        the columns to read as numbers or levels, besides the target and the amounts.
    documents:       the columns to read as free text.
    named:           the columns that the caller spelled out, which are never left out as identifiers or copies.
    arrays:          by role, the name that stands for values given beside a frame.
    features_chosen: whether all the features are named.
    references:      by the name of a column or a factor, the level that the caller wants as its reference.
    """

    target: str
    weights: str | None
    offset: str | None
    exposure: str | None
    formula: Formula
    response: FactorCall | None
    extras: dict[str, str]
    features: tuple[str, ...]
    documents: tuple[str, ...]
    categorical: frozenset[str]
    named: frozenset[str]
    arrays: dict[str, str]
    features_chosen: bool
    references: dict[str, str]
    numeric_target: bool
    na: tuple[str, ...]
    date_format: str | None
    drops_bad_rows: bool
    heading: Heading
    notes: tuple[str, ...]

    @property
    def amounts(self) -> tuple[str, ...]:
        """The columns besides the features that must be numbers."""
        return tuple(filter(None, (self.weights, self.offset, self.exposure, self.extras.get("trials"))))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that are read as numbers or levels."""
        return tuple(dict.fromkeys((self.target, *self.amounts, *self.features)))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns whose gaps can be neither filled nor taken as a level."""
        calls = [*filter(None, [self.response]), *self.formula.offsets, *sum(self.formula.absorbed, ())]
        computed = (name for call in calls for name in columns_of(call.expression))
        return tuple(dict.fromkeys((self.target, *self.amounts, *self.extras.values(), *computed)))

    @cached_property
    def computing(self) -> list[FactorCall]:
        """The formula's calls that do more than take a column as it is."""
        calls = [*self.formula.calls, *filter(None, [self.response])] if self.formula.text else []
        plain = {call for call in calls if call.function in ("value", "C", "text") and bare_column(call.expression)}
        return [*(call for call in calls if call not in plain), *self.formula.offsets]

    @cached_property
    def quantities(self) -> frozenset[str]:
        """The columns that those calls need as numbers."""
        return frozenset(
            part[1] for call in self.computing for part in parts_of(call.expression) if part[0] == "column"
        )

    def converter(self, source: Input) -> Converter:
        return Converter(Markers(self.na), self.date_format, source.whole_column)

    def document_arrays(self, batch: Batch, converter: Converter, kept: Array | None) -> dict[Hashable, Array]:
        """What a stored chunk holds of the columns of free text. ``kept`` is a mask of its rows among the batch's."""
        arrays: dict[Hashable, Array] = {}
        for name in self.documents:
            documents = Documents.of(batch.columns[name], converter.markers)
            documents = documents if kept is None else documents._replace(codes=documents.codes[kept])
            arrays |= {(name, part): values for part, values in documents._asdict().items()}
        return arrays

    @property
    def bare_encoding(self) -> Encoding:
        """All that is known of the encoding before any rows are seen."""
        names = self.heading.names
        return Encoding(
            formula=self.formula.text,
            offset=None if "offset" in self.arrays else self.offset,
            exposure=None if "exposure" in self.arrays else self.exposure,
            trials=None if "trials" in self.arrays else self.extras.get("trials"),
            na=self.na,
            decimal=self.heading.decimal or None,
            date_format=self.date_format,
            unlabelled=None if self.heading.header else (len(names), names.index(self.target)),
        )


def role_arrays(roles: Roles) -> dict[str, Any]:
    """The roles that were given as values, not as columns."""
    return {role: value for role, value in given_roles(roles).items() if not _is_column(value)}


def _is_column(value: object) -> bool:
    return isinstance(value, str | Integral)


def given_roles(roles: Roles) -> dict[str, Any]:
    """Each role that takes one column, or values for the rows. A second cluster is the role cluster2."""
    given = {role: getattr(roles, role) for role in _SINGLE_ROLES}
    clusters = roles.cluster
    if getattr(clusters, "ndim", 1) == 2 and clusters.shape[1] == 2:
        clusters = [clusters[name] for name in clusters.columns] if hasattr(clusters, "columns") else list(clusters.T)
    pair = isinstance(clusters, list | tuple) and len(clusters) <= 2
    given |= dict(zip(GROUPINGS, clusters, strict=False)) if pair else {"cluster": clusters}
    if isinstance(clusters, list | tuple) and 2 < len(clusters) < 6 and all(isinstance(each, str) for each in clusters):
        given["cluster"] = ",".join(clusters)  # too few to be the rows' values, so they are refused as names
    return {role: value for role, value in given.items() if value is not None}


def hints_of(roles: Roles) -> Hints:
    """The names that the caller used help to find the header."""
    given = [
        *given_roles(roles).values(),
        *several(roles.features),
        *several(roles.exclude),
        *several(roles.categorical),
    ]
    for text in filter(has_tilde, (roles.formula, roles.target)):
        with suppress(InputError):  # it may yet be a column's name
            given += names_in(str(text))
    names = frozenset(loose(part) for name in given if isinstance(name, str) for part in (name, *split_names(name)))
    return Hints(names - {""}, Markers(roles.markers))


def make_plan(source: Input, roles: Roles, options: ReadOptions) -> Plan:
    table = source.table
    own = table.names[: len(table.names) - len(source.array_names)]
    finder = Finder(own, table.origin)
    given, text = given_roles(roles), roles.formula
    if text is None and has_tilde(roles.target) and finder.named(roles.target) is None:
        text = given.pop("target")
    single = source.array_names | _role_columns(given, finder)
    chosen, excluded, categorical = (
        finder.many(getattr(roles, role), role) for role in ("features", "exclude", "categorical")
    )
    unasked = {} if roles.features is not None else _unasked(source, roles, own, {*excluded, *single.values()})
    unasked = {name: note for name, note in unasked.items() if name not in categorical}
    left_out = {*excluded, *single.values(), *unasked}
    if text is None:
        features = [name for name in own if name not in left_out]
        if roles.features is not None:
            features = [name for name in chosen if name not in excluded]
        formula, response = replace(Formula.of_columns(features), named=frozenset(chosen)), None
    elif roles.features is not None:
        raise InputError(f"The formula says which columns to use, so leave out {option('features')}.")
    else:
        formula = parse_formula(
            text, lambda name: own[finder.positions([name])[name]], [name for name in own if name not in left_out]
        )
        single["target"], response = _target(formula, single.get("target"), "target" in source.array_names)
        categorical += [single["target"]] * bool(formula.response and formula.response.function == "C" and not response)
    if "target" not in single:
        raise InputError(
            f"Name the column to predict with {option('target')}: one of {listed([*map(shown, own)], 30)}."
        )
    _check_overlaps(single, chosen, categorical)

    calls = [*formula.calls, *filter(None, [response])]
    extras = {role: name for role, name in single.items() if role in (*GROUPINGS, "time", "trials")}
    read = [name for call in calls if call.function != "text" for name in columns_of(call.expression)]
    read += [name for role, name in extras.items() if role != "trials"]
    documents = tuple(dict.fromkeys(call.expression[1] for call in calls if call.function == "text"))
    reached = {*read, *documents}
    dotted = not reached <= {*formula.named, *extras.values()} or (text is None and roles.features is None)
    return Plan(
        target=single["target"],
        weights=single.get("weights"),
        offset=single.get("offset"),
        exposure=single.get("exposure"),
        formula=formula,
        response=response,
        extras=extras,
        features=tuple(name for name in dict.fromkeys(read) if name != single["target"]),
        documents=documents,
        categorical=frozenset([*categorical, *_grouping_columns(source, formula, calls, single)]),
        named=formula.named | set(extras.values()),
        arrays=source.array_names,
        features_chosen=not dotted,
        references=_references(roles, formula, finder),
        numeric_target=roles.target_kind == "numbers" and response is None,
        na=roles.markers,
        date_format=options.date_format,
        drops_bad_rows=options.bad_rows == "drop",
        heading=Heading.of(table),
        notes=(*table.notes, *(note for name, note in unasked.items() if dotted and name not in reached)),
    )


def _role_columns(given: dict[str, Any], finder: Finder) -> dict[str, str]:
    columns = {role: column for role, column in given.items() if _is_column(column)}
    clusters = finder.many([columns.pop(role) for role in GROUPINGS[:2] if role in columns], "cluster")
    roles = [role for role in GROUPINGS[:2] if _is_column(given.get(role, ""))]
    if len(clusters) > len(roles):
        raise InputError(f"{option('cluster')} takes one or two columns, not {listed([*map(shown, clusters)])}.")
    return {role: finder.one(column, role) for role, column in columns.items()} | dict(
        zip(roles, clusters, strict=False)
    )


def _unasked(source: Input, roles: Roles, own: Sequence[str], taken: set[str]) -> dict[str, str]:
    """The columns that are no features unless they are named, each with the note that says so."""
    found = {}
    # In fit(frame, log(frame.price)) the price would predict itself, though the target is no copy of it.
    if isinstance(parent := series_name(roles.target), str) and (parent := tidy(parent)) in own:
        found[parent] = f"Left out {shown(parent)}, whose name the target bears. To use it, rename the target."
    if own and (source.table.row_labels or own[0] in _ROW_LABELS):
        found[own[0]] = (
            f"Left out the first column, as row labels. To use it, put {shown(own[0])} in {option('features')}."
        )
    return {name: note for name, note in found.items() if name not in taken}


def _target(formula: Formula, given: str | None, as_values: bool) -> tuple[str, FactorCall | None]:
    """The target's column, and the arithmetic that makes the target of it, if there is any."""
    response = formula.response
    if response is None and given is None:
        raise InputError("The formula has no target. Put the column to predict before the ~, as in y ~ a + b.")
    bare = given if response is None else bare_column(response.expression)
    if response and given and (bare is None or (bare != given and not as_values)):
        raise InputError(
            f"The formula's target is {shown(response.name)}, but another target was given too. Leave one of them out."
        )
    for call in formula.calls:
        if bare in columns_of(call.expression) or (response and call.expression == response.expression):
            raise call.fault("the target can't be among the terms")
    if bare is None and response:
        return columns_of(response.expression)[0], response
    return str(given or bare), None


def _grouping_columns(source: Input, formula: Formula, calls: list[FactorCall], single: dict[str, str]) -> set[str]:
    """The columns that serve only as categories. Their cells are read as they are spelled."""
    asked = {call for call in calls if call.function == "C" and bare_column(call.expression)}
    if not asked and single.keys().isdisjoint(GROUPINGS):
        return set()
    numbers = {name for call in calls if call not in asked for name in columns_of(call.expression)}
    numbers |= {name for role, name in single.items() if role not in GROUPINGS}
    visible = {call.expression[1] for term in formula.terms for call in term if call in asked}
    names = {*(call.expression[1] for call in asked), *filter(None, map(single.get, GROUPINGS))} - numbers
    if source.files or not (hidden := sorted(names - visible)):
        return names
    # A frame's integers have one spelling each, and a million of them are far quicker to group as numbers.
    cells = next(source.batches(hidden, Request({}, values=100))).columns
    return names - {name for name in hidden if _are_small_integers(cells[name].numbers)}


def _are_small_integers(values: Array | None) -> bool:
    """Hashes are too long to be held as floats, and their first rows show it."""
    return values is not None and values.dtype.kind in "iu" and bool((abs(values) < 2**50).all())


def _references(roles: Roles, formula: Formula, finder: Finder) -> dict[str, str]:
    typed = {loose(call.name): call.name for call in formula.calls} if roles.reference and formula.text else {}
    return {
        typed.get(loose(str(key))) or finder.one(key, "reference"): str(level)
        for key, level in (roles.reference or {}).items()
    }


def _check_overlaps(single: dict[str, str], features: list[str], categorical: list[str]) -> None:
    target = single["target"]
    for role, name in single.items():
        if role != "target" and (name == target or (name in categorical and role not in GROUPINGS)):
            other = "the target" if name == target else "categorical"
            raise InputError(f"{shown(name)} can't be both the {role} and {other}.")
    if target in features:
        raise InputError(f"{shown(target)} is the target, so it can't be among {option('features')}.")
