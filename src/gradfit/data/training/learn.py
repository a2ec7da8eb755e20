"""Learning the encoding from the stored training rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradfit.data.terms.calls import FactorCall
from gradfit.data.terms.encoding import Variable
from gradfit.data.terms.expressions import (
    Expression,
    bare_column,
    column,
    columns_of,
    kind_of,
)
from gradfit.data.terms.factors import MISSING_LEVEL, Categorical, Category, Codes, Number
from gradfit.data.terms.penalties import is_penalised
from gradfit.data.terms.term import Factor, Term
from gradfit.data.training import curves, notes
from gradfit.data.training.categories import CategoryLearner
from gradfit.data.training.checks import check_kinds
from gradfit.data.training.coding import Coder
from gradfit.data.training.learned import Learned
from gradfit.data.training.plan import GROUPINGS
from gradfit.data.training.rows import Parts
from gradfit.data.training.scan import Scan
from gradfit.data.training.statistics import Counts, count, spans
from gradfit.data.training.vocabulary import vocabulary
from gradfit.data.types.kinds import is_identifier
from gradfit.engine.sources.budget import Budget
from gradfit.errors import InputError
from gradfit.options import Roles
from gradfit.output.wording import listed, option, shown


def learn(scan: Scan, parts: Parts, roles: Roles, date_orders: dict[str, Any], budget: Budget) -> Learned:
    """``scan`` is what the parts' scans say together."""
    return _Learner(scan, parts, roles, budget).learn(date_orders)


class _Learner:
    def __init__(self, scan: Scan, parts: Parts, roles: Roles, budget: Budget) -> None:
        self._scan, self._plan, self._roles, self._budget = scan, scan.plan, roles, budget
        self._notes = list(scan.plan.notes)
        scan.findings.check()
        check_kinds(scan.plan, scan.kinds)
        plan, kinds = self._plan, scan.kinds
        numeric = [name for name in plan.features if kinds.get(name, "text") != "text" and name not in plan.required]
        texts = [name for name in scan.levels if name not in scan.identifiers]
        self._counts = parts.reduce(count, numeric if roles.missing == "mean" else [], texts, merge=Counts.merged)
        self._notes += notes.on_lost_rows(plan, self._counts, roles.missing)
        self._fills = {name: self._mean(name) for name in self._counts.sums}
        self._parts = parts.changed(fills=self._fills) if self._fills else parts
        self._absorbed: dict[FactorCall, Any] = {}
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
        self._notes += notes.on_terms(encoding, self._scan, self._counts)
        labels, target = self._target()
        if "target" not in plan.arrays:
            own = self._variables(list(columns_of(target.expression)), date_orders, spanned=set())
            encoding = replace(encoding, target=Number(target.name, target.expression), target_variables=own)
        return Learned(plan, encoding, target, labels, self._extras(variables), self._counts.held, tuple(self._notes))

    def _mean(self, name: str) -> float:
        total, weight = self._counts.sums[name].tolist()
        if not math.isfinite(mean := total / weight if weight else 0.0):
            raise InputError(f"The values of {shown(name)} are too large to average.")
        return mean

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
        sentences = [name for name in identifiers if notes.are_sentences(self._examples(name))]
        if codes := [shown(name) for name in identifiers if name not in sentences]:
            self._notes.append(
                f"Left out as identifiers: {listed(codes)}. To use one, pass it to {option('categorical')}."
            )
        if sentences:
            self._notes.append(notes.on_sentences(plan, sentences, left_out=True))
        if kept := [name for name in features if name in plan.named and self._is_free_text(name)]:
            self._notes.append(notes.on_sentences(plan, kept, left_out=False))
        return {*copies, *empty, *identifiers}

    def _is_free_text(self, name: str) -> bool:
        levels = self._scan.levels.get(name)
        if levels is None or name in self._scan.categorical or name in (*self._plan.required, *self._plan.documents):
            return False
        return is_identifier(levels.distinct, levels.rows) and notes.are_sentences(self._examples(name))

    def _examples(self, name: str) -> Sequence[str]:
        return self._counts.levels[name].texts[1:200] if name in self._counts.levels else self._scan.examples[name]

    def _terms(self, left_out: set[str]) -> list[Term]:
        formula, roles = self._plan.formula, self._roles
        visible, absorbed = (
            [term for term in terms if all(_is_usable(call, left_out) for call in term)]
            for terms in (formula.terms, formula.absorbed)
        )
        self._absorbed = hidden = {call: self._factor(call, None) for call in dict.fromkeys(sum(absorbed, ()))}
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

    def _factor(self, call: FactorCall, min_count: int | None) -> Any:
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

    def _referenced(self, factors: dict[FactorCall, Factor | None]) -> set[Factor]:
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
        found = spans(self._parts, [*map(column, numeric)]).tolist() if numeric else []
        ranges = {name: (low, high) for name, (low, high) in zip(numeric, found, strict=True)}
        return tuple(
            Variable(name, kind, self._fills.get(name), date_orders.get(name), styles.get(name), ranges.get(name))
            for name, kind in kinds.items()
        )

    def _target(self) -> tuple[tuple[Any, ...] | None, Number | Categorical]:
        plan, kind = self._plan, self._roles.target_kind
        call = plan.response or FactorCall(plan.target, "value", column(plan.target))
        if plan.response is None and plan.target in self._scan.levels:
            return self._categories.classes(plan.target, self._counts.used, asked=kind == "labels")
        number = Number(call.name, _with_clock_times(call.expression, self._scan))
        if kind_of(call.expression, self._scan.kinds) == "boolean":
            return (False, True) if kind != "numbers" else None, number
        if call.function == "C" and kind != "numbers" and isinstance(codes := self._factor(call, None), Codes):
            whole = (int(each) if each.is_integer() else each for each in codes.values.tolist())
            return codes.labels or tuple(whole), codes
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
        calls = {
            key: FactorCall(name, "C" if key in GROUPINGS else "value", column(name)) for key, name in names.items()
        }
        return {key: self._absorbed.get(call) or self._factor(call, None) for key, call in calls.items()}


def _is_usable(call: FactorCall, left_out: set[str]) -> bool:
    return not left_out or call.function == "text" or left_out.isdisjoint(columns_of(call.expression))


def _with_clock_times(expression: Expression, scan: Scan) -> Expression:
    """A time of day is held in hours, and not in days as a date is."""
    if expression[0] == "hour" and kind_of(expression[1], scan.kinds) == "time":
        return ("hour", ("/", expression[1], ("constant", 24.0)))
    return tuple(_with_clock_times(each, scan) if isinstance(each, tuple) else each for each in expression)
