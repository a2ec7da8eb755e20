"""Learning the encoding from the stored training rows, and saying what was done."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.data.terms.calls import Call
from gradfit.data.terms.encoding import Encoding, Variable, offset_of
from gradfit.data.terms.expressions import (
    CALENDAR,
    Expression,
    bare_column,
    column,
    columns_of,
    evaluate,
    kind_of,
    parts_of,
)
from gradfit.data.terms.factors import MISSING_LEVEL, Categorical, Category, Codes, Number
from gradfit.data.terms.penalties import is_penalised
from gradfit.data.terms.term import Factor, Term
from gradfit.data.terms.text import is_unspaced
from gradfit.data.training import curves
from gradfit.data.training.categories import CategoryLearner, described
from gradfit.data.training.coding import Coder
from gradfit.data.training.plan import GROUPINGS, Plan
from gradfit.data.training.rows import Parts, StoredRows
from gradfit.data.training.scan import Scan
from gradfit.data.training.statistics import Counts, count, spans
from gradfit.data.training.vocabulary import vocabulary
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset, ExtraColumn
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.budget import Budget
from gradfit.errors import InputError, WarningNote
from gradfit.options import Roles
from gradfit.output.wording import counted, in_flags, listed, option, shown

_UNITS = {"date": "days since 1970-01-01", "time": "hours"}
_ID = re.compile(r"(?i:(?:^|[\s_.])id)$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Learned:
    """All that turns stored rows into blocks.

    target: a number, or the category whose slots are the positions of ``labels``.
    extras: by their key in ``Block.extras``.
    held:   how many rows the holdout took.
    """

    plan: Plan
    encoding: Encoding
    target: Number | Categorical
    labels: tuple[Any, ...] | None
    extras: dict[str, Number | Categorical]
    held: int
    notes: tuple[str, ...]

    def block(self, rows: StoredRows, held_out: bool) -> Block:
        plan, (dense, sparse, offset, _) = self.plan, self.encoding.design(rows, new_rows=held_out)
        wanted = {key: each for key, each in self.extras.items() if not held_out or key in ("trials", "exposure")}
        y, extras = _values(self.target, rows), {key: _values(each, rows) for key, each in wanted.items()}
        if plan.offset:
            offset = rows.raw(plan.offset) + (0 if offset is None else offset)
        weights, exposure = (rows.raw(name) if name else None for name in (plan.weights, plan.exposure))
        weights, offset = (
            None if each is None else np.ascontiguousarray(each) for each in (weights, offset_of(offset, exposure))
        )
        block = Block(dense, sparse, y.astype(np.float64, copy=False), weights, offset, extras=extras)
        if held_out and not isinstance(self.target, Number) and not (known := y < self.target.count).all():
            return block.take(np.flatnonzero(known))
        return block

    def dataset(self, source: Source, notes: tuple[str, ...]) -> Dataset:
        """``notes`` are those of the reading."""
        plan, encoding = self.plan, self.encoding
        return Dataset(
            source,
            encoding.names,
            self.target.name,
            self.labels,
            exposure=plan.exposure is not None,
            encoding=encoding,
            notes=(*notes, *self.notes),
            offset=plan.offset is not None,
            intercept=plan.formula.intercept,
            terms=encoding.layout,
            extras={key: ExtraColumn(each.name, getattr(each, "count", None)) for key, each in self.extras.items()},
        )


def _values(factor: Number | Categorical, rows: StoredRows) -> Array:
    return np.ascontiguousarray(evaluate(factor.expression, rows)) if isinstance(factor, Number) else factor.slots(rows)


def learn(scan: Scan, parts: Parts, roles: Roles, date_orders: dict[str, Any], budget: Budget) -> Learned:
    """``scan`` is what the parts' scans say together."""
    return _Learner(scan, parts, roles, budget).learn(date_orders)


class _Learner:
    def __init__(self, scan: Scan, parts: Parts, roles: Roles, budget: Budget) -> None:
        self._scan, self._plan, self._roles, self._budget = scan, scan.plan, roles, budget
        self._notes = list(scan.plan.notes)
        scan.findings.check()
        check_kinds(scan)
        plan, kinds = self._plan, scan.kinds
        numeric = [name for name in plan.features if kinds.get(name, "text") != "text" and name not in plan.required]
        texts = [name for name in scan.levels if name not in scan.identifiers]
        self._counts = parts.reduce(count, numeric if roles.missing == "mean" else [], texts, merge=Counts.merged)
        self._account_for_rows()
        self._fills = {name: self._mean(name) for name in self._counts.sums}
        self._parts = parts.changed(fills=self._fills) if self._fills else parts
        self._absorbed: dict[Call, Any] = {}
        self._categories = CategoryLearner(scan, self._parts, self._counts.levels, self._notes)

    def learn(self, date_orders: dict[str, Any]) -> Learned:
        plan, formula = self._plan, self._plan.formula
        terms = self._terms(self._left_out())
        if formula.terms and not terms:
            raise InputError(f"No column is left to fit on. {' '.join(self._notes)}")
        offsets = tuple(Number(call.name, call.expression) for call in formula.offsets)
        factors = [*(factor for term in terms for factor in term.factors), *offsets]
        names = dict.fromkeys(name for factor in factors for name in columns_of(factor.expression))
        drawn = {name for term in terms if not term.absorbed for name in term.columns} if formula.text else set()
        variables = self._variables(list(names), date_orders, spanned=drawn)
        encoding = replace(plan.bare_encoding, variables=variables, terms=tuple(terms), offsets=offsets)
        self._describe(encoding)
        labels, target = self._target()
        if "target" not in plan.arrays:
            own = self._variables(list(columns_of(target.expression)), date_orders, spanned=set())
            encoding = replace(encoding, target=Number(target.name, target.expression), target_variables=own)
        return Learned(plan, encoding, target, labels, self._extras(variables), self._counts.held, tuple(self._notes))

    # Rows

    def _account_for_rows(self) -> None:
        plan, counts = self._plan, self._counts
        missing, undefined, unexposed = (
            {name: rows for (kind, name), rows in (+counts.faults).most_common() if kind == wanted}
            for wanted in ("missing", "undefined", "unexposed")
        )
        if undefined and not plan.drops_bad_rows:
            name, rows = next(iter(undefined.items()))
            raise InputError(
                f"In the formula, {shown(name)} has no finite value in {counted(rows, 'row')}, as with the log of 0 or "
                f"of a negative number. Change the term, or leave those rows out with {option('bad_rows', 'drop')}."
            )
        causes, valueless = (
            listed([f"{shown(name)} in {n:,}" for name, n in by.items()]) for by in (missing, undefined)
        )
        reasons = [f"missing {causes}"] * bool(causes) + [f"no finite value of {valueless}"] * bool(valueless)
        reasons += [f"zero exposure in {rows:,}" for rows in unexposed.values()]
        lost, otherwise = counts.offered - counts.used, sum(unexposed.values()) + sum(undefined.values())
        if not counts.used and not causes:
            raise InputError(
                f"No row is left to fit: {'; '.join(reasons)}."
                if undefined or not unexposed
                else f"The exposure {shown(plan.exposure)} is zero in every row."
            )
        if not counts.used or (lost - otherwise > counts.offered / 2 and self._roles.missing is None):
            remedies = [f"fit the remaining rows with {option('missing', 'drop')}"] * bool(counts.used)
            if missing.keys() - set(plan.required):
                how = "of the formula" if plan.formula.text else f"with {option('exclude')}"
                remedies[:0] = [f"leave such a column out {how}", f"fill its gaps with {option('missing', 'mean')}"]
            remedy = f" {', or '.join(remedies).capitalize()}." if remedies else ""
            raise InputError(
                f"{lost:,} of {counts.offered:,} rows would be dropped for missing values: {causes}.{remedy}"
            )
        if lost:
            self._notes.append(f"Dropped {lost:,} of {counts.offered:,} rows: {'; '.join(reasons)}.")

    def _mean(self, name: str) -> float:
        total, weight = self._counts.sums[name].tolist()
        if not math.isfinite(mean := total / weight if weight else 0.0):
            raise InputError(f"The values of {shown(name)} are too large to average.")
        return mean

    # Terms

    def _left_out(self) -> set[str]:
        """The columns that can't serve as features."""
        scan, plan, counts = self._scan, self._plan, self._counts
        copies = {name: role for name, role in scan.copies.found().items() if name not in plan.named}
        for name, role in copies.items():
            self._notes.append(
                f"Left out {shown(name)}, which repeats the {role}. To use it, put it in {option('features')}."
            )
        features = [name for name in plan.features if name not in copies]
        empty = [name for name in features if name not in scan.kinds or counts.filled[name] == counts.used]
        if empty:
            self._notes.append(f"Left out as empty: {listed([*map(shown, empty)])}.")
        texts = [name for name in features if name in scan.levels and name not in plan.named]
        identifiers = [name for name in texts if scan.is_identifier(name)]
        sentences = [name for name in identifiers if _are_sentences(self._examples(name))]
        if codes := [shown(name) for name in identifiers if name not in sentences]:
            self._notes.append(
                f"Left out as identifiers: {listed(codes)}. To use one, pass it to {option('categorical')}."
            )
        if sentences and (unused := [name for name in sentences if name not in plan.documents]):
            self._notes.append(WarningNote(_advice_on_sentences(plan, unused)))
        return {*copies, *empty, *identifiers}

    def _examples(self, name: str) -> Sequence[str]:
        return self._counts.levels[name].texts[1:200] if name in self._counts.levels else self._scan.examples[name]

    def _terms(self, left_out: set[str]) -> list[Term]:
        formula, roles = self._plan.formula, self._roles
        visible, absorbed = (
            [term for term in terms if all(_is_usable(call, left_out) for call in term)]
            for terms in (formula.terms, formula.absorbed)
        )
        hidden = self._absorbed = {call: self._factor(call, None) for call in dict.fromkeys(sum(absorbed, ()))}
        factors = {
            call: hidden[call] if call in hidden and not roles.min_count else self._factor(call, roles.min_count)
            for call in dict.fromkeys(call for term in visible for call in term)
        }
        terms = [Term(found) for term in visible if None not in (found := tuple(map(factors.__getitem__, term)))]
        terms += [
            Term((Number(f"{name}={MISSING_LEVEL}", ("missing", name)),))
            for name in dict.fromkeys(name for term in terms for name in term.columns if self._fills)
            if self._counts.filled[name]
        ]
        terms += [Term(tuple(map(hidden.__getitem__, term)), absorbed=True) for term in absorbed]

        by_default = roles.l1 is None and roles.l2 is None and bool(self._plan.documents)

        def penalised(term: Term, first: int) -> bool:
            if len(term.factors) == 1 and term.categories and term.categories[0].count == 1:
                return False  # it repeats the intercept, and so is left out
            return by_default or any(
                is_penalised(each, term.name, term.columns, first) for each in (roles.l1, roles.l2)
            )

        kinds = self._scan.kinds if formula.text else None
        coder = Coder(roles.intercept and formula.intercept, penalised, self._referenced(factors), kinds)
        terms = coder.coded(terms, self._parts)
        constant = [call.name for call, factor in factors.items() if factor is None]
        constant += [term.name for term in terms if not term.width]
        if constant:
            pooled = ", once pooled" * bool(roles.min_count)
            self._notes.append(f"Left out for having one level{pooled}: {listed([*map(shown, constant)])}.")
        return [term for term in terms if term.width]

    def _factor(self, call: Call, min_count: int | None) -> Any:
        if call.function == "text":
            return vocabulary(call, self._parts, self._counts.used, self._budget)
        if bare_column(call.expression) is None:
            call = replace(call, expression=_with_clock_times(call.expression, self._scan))
        if call.function == "scale":
            return curves.standardised(call, self._parts)
        if call.function == "poly":
            return curves.polynomial(call, self._parts)
        if call.function in ("ns", "bs"):
            return curves.spline(call, self._parts)
        if call.function == "value" and bare_column(call.expression) not in self._scan.levels:
            return Number(call.name, call.expression)
        return self._categories.factor(call, min_count)

    def _referenced(self, factors: dict[Call, Factor | None]) -> set[Factor]:
        references, found = self._plan.references, set[Factor]()
        unused = set(references)
        for call, factor in factors.items():
            names = {call.name, bare_column(call.expression)}
            if isinstance(factor, Category | Codes) and (names & references.keys() or call.option("reference")):
                found.add(factor)
                unused -= names
        if unused:
            raise InputError(
                f"{option('reference')} names {shown(min(unused))}, which is not among the model's categories. "
                f"If its numbers are codes, pass it to {option('categorical')} too."
            )
        return found

    def _variables(self, names: list[str], date_orders: dict[str, Any], spanned: set[str]) -> tuple[Variable, ...]:
        scan, styles = self._scan, self._scan.styles
        kinds = {name: scan.kinds.get(name, "text") for name in names}
        numeric = [name for name in names if kinds[name] != "text" and name in spanned]
        ranges = (
            dict(zip(numeric, spans(self._parts, [*map(column, numeric)]).tolist(), strict=True)) if numeric else {}
        )
        return tuple(
            Variable(
                name,
                kind,
                self._fills.get(name),
                date_orders.get(name),
                styles.get(name),
                (ranges[name][0], ranges[name][1]) if name in ranges else None,
            )
            for name, kind in kinds.items()
        )

    def _describe(self, encoding: Encoding) -> None:
        notes, kinds = self._notes, self._scan.kinds
        numbers = [bare_column(factor.expression) for factor in encoding.factors if isinstance(factor, Number)]
        plain = list(filter(None, numbers))
        for kind, unit in _UNITS.items():
            if names := [shown(name) for name in plain if kinds[name] == kind]:
                notes.append(f"Counted in {unit}: {listed(names)}.")
        unremarked = [name for name in plain if kinds[name] == "number" and name not in self._scan.findings.codes]
        if ids := [shown(name) for name in unremarked if _ID.search(name)]:
            remedy = "C(...)" if encoding.formula else f"{option('exclude')} or {option('categorical')}"
            notes.append(f"Fitted as numbers, though named like ids: {listed(ids)}. For codes, use {remedy}.")
        if filled := [f"{shown(name)} in {rows:,}" for name in encoding.fills if (rows := self._counts.filled[name])]:
            notes.append(f"Filled with the mean, and marked by an indicator: {listed(filled)}.")
        against = {term.categories[0] for term in encoding.terms if term.reference}
        categories = dict.fromkeys(each for term in encoding.terms if not term.absorbed for each in term.categories)
        if categories:
            notes.append(f"Categories: {listed([described(each, each in against) for each in categories])}.")
        if texts := [f"{shown(term.name)} has {term.width:,}" for term in encoding.terms if term.text]:
            notes.append(f"Words and pairs of words, weighted by tf-idf: {listed(texts)}.")

    # The other columns of a block

    def _target(self) -> tuple[tuple[Any, ...] | None, Number | Categorical]:
        plan, kind = self._plan, self._roles.target_kind
        call = plan.response or Call(plan.target, "value", column(plan.target))
        if plan.response is None and plan.target in self._scan.levels:
            return self._categories.classes(plan.target, self._counts.used, asked=kind == "labels")
        number = Number(call.name, _with_clock_times(call.expression, self._scan))
        if kind_of(call.expression, self._scan.kinds) == "boolean":
            return (False, True) if kind != "numbers" else None, number
        if call.function == "C" and kind != "numbers" and isinstance(codes := self._factor(call, None), Codes):
            return codes.labels or tuple(
                int(each) if each.is_integer() else each for each in codes.values.tolist()
            ), codes
        if plan.response:
            sources = " and ".join(map(shown, columns_of(call.expression)))
            self._notes.append(f"Predictions and metrics are of {shown(call.name)}, not on the scale of {sources}.")
        return None, number

    def _extras(self, variables: Sequence[Variable]) -> dict[str, Number | Categorical]:
        plan = self._plan
        names = dict(plan.extras)
        if plan.exposure and (plan.offset or plan.formula.offsets):
            names["exposure"] = plan.exposure
        if plan.formula.text and len(variables) == 1 and variables[0].kind != "text":
            names["x"] = variables[0].name  # for drawing the rows beside the fitted curve
        calls = {key: Call(name, "C" if key in GROUPINGS else "value", column(name)) for key, name in names.items()}
        return {key: self._absorbed.get(call) or self._factor(call, None) for key, call in calls.items()}


def check_kinds(scan: Scan) -> None:
    """Refuse what the columns' kinds rule out, before anything is computed from them."""
    plan, kinds = scan.plan, scan.kinds
    for name in plan.required:
        if name not in kinds:
            raise InputError(
                f"{'The target' if name == plan.target else 'Column'} {shown(name)} is missing in every row."
            )
    if kinds.get(plan.extras.get("time", "")) == "text":
        raise InputError(f"{option('time')} needs dates or numbers, but {shown(plan.extras['time'])} holds text.")
    for call in (*plan.formula.calls, *filter(None, [plan.response])) if plan.formula.text else ():
        if (
            bare_column(call.expression)
            and call.function in ("value", "C", "text")
            and call not in plan.formula.offsets
        ):
            continue
        for part in parts_of(call.expression):
            if part[0] == "column" and kinds.get(part[1]) in ("text", None):
                holds = "is a category" if part[1] in kinds else "is missing in every row"
                raise call.fault(f"this needs numbers, but {shown(part[1])} {holds}")
            dated = bare_column(part[1]) if part[0] in CALENDAR else None
            if dated and kinds.get(dated) not in ("date", "time" if part[0] == "hour" else "date"):
                raise call.fault(f"{shown(dated)} holds no dates. If it should, give their {option('date_format')}")


def _is_usable(call: Call, left_out: set[str]) -> bool:
    return not left_out or call.function == "text" or left_out.isdisjoint(columns_of(call.expression))


def _with_clock_times(expression: Expression, scan: Scan) -> Expression:
    """A time of day is held in hours, and not in days as a date is."""
    if expression[0] == "hour" and kind_of(expression[1], scan.kinds) == "time":
        return ("hour", ("/", expression[1], ("constant", 24.0)))
    return tuple(_with_clock_times(each, scan) if isinstance(each, tuple) else each for each in expression)


def _are_sentences(cells: Sequence[str]) -> bool:
    """Names and addresses have few words in lower case, and in Chinese they are short."""
    words = sum(word[0].isalpha() and not word[0].isupper() for cell in cells for word in cell[:200].split())
    return words + sum(map(is_unspaced, "".join(cell[:40] for cell in cells))) / 3 >= 3 * max(len(cells), 1)


def _advice_on_sentences(plan: Plan, names: Sequence[str]) -> str:
    def quoted(name: str) -> str:
        return name if name.isidentifier() else f"`{name.replace('`', '``')}`"

    added = " + ".join(f"text({quoted(name)})" for name in names)
    if plan.formula.text:
        advice = f"add {shown(added)} to the formula"
    else:
        left = "" if "target" in plan.arrays else f"{quoted(plan.target)} "
        formula = f"{left}~ . - {' - '.join(map(quoted, names))} + {added}"
        advice = f"pass --formula {shlex.quote(formula)}" if in_flags.get() else f"pass formula={formula!r}"
    return f"Left out {listed([*map(shown, names)])}, as each cell is a different sentence. To fit the words, {advice}."
