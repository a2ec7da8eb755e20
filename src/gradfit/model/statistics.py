"""What a model keeps of its data once it is parted from it, and how a model file holds that."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gradfit.model.fields import Fields
from gradfit.model.inference import Covariance, Errors, Likelihood
from gradfit.model.metrics import TITLES, Metrics

MAX_SAVED_COVARIANCE = 1_000  # parameters; their covariance takes up to 20 MB of text


@dataclass(frozen=True, eq=False)
class Statistics:
    errors: Errors
    training: Metrics | None
    held_out: Metrics | None
    likelihood: Likelihood | None = None

    def to_json(self) -> dict[str, Any]:
        """Fields for the top level of a model file."""
        errors, covariance = self.errors, self.errors.covariance
        small = errors.stderr is not None and errors.stderr.size <= MAX_SAVED_COVARIANCE
        return {
            "errors": {key: getattr(errors, key) for key in ("stderr", "note", "freedom", "sandwich")},
            "covariance": vars(covariance) if covariance and small else None,
            "likelihood": self.likelihood and asdict(self.likelihood),
            "metrics": self.training and asdict(self.training),
            "test_metrics": self.held_out and asdict(self.held_out),
        }

    @classmethod
    def from_json(cls, fields: Fields, shape: tuple[int, int]) -> Statistics:
        """``shape`` is (outputs, 1 + columns), without absorbed columns. Format 1 lacks some of the fields."""
        part = fields.part("errors")
        row_shape = shape[1:] if shape[0] == 1 else shape
        errors = Errors(
            None if part.absent("stderr") else part.numbers("stderr", row_shape, finite=False, least=0),
            part.get("note", str),
            part.number("freedom", math.inf, least=1e-100),
            None if fields.stored.get("covariance") is None else _covariance(fields.part("covariance"), shape),
            part.get("sandwich", bool) if "sandwich" in part.stored else fields.get("robust", bool),
        )
        likelihood = None if fields.stored.get("likelihood") is None else _likelihood(fields.part("likelihood"))
        return cls(errors, _metrics(fields, "metrics"), _metrics(fields, "test_metrics"), likelihood)


def _covariance(fields: Fields, shape: tuple[int, int]) -> Covariance:
    signs = fields.numbers("signs")
    fields.require("signs", signs.ndim == 1 and len(signs) and (abs(signs) == 1).all())
    count = len(fields.get("separating", list))
    separating = fields.numbers("separating", (count, *shape)) if count else np.empty((0, *shape))
    root = fields.numbers("root", (len(signs), *shape), finite=False)
    return Covariance(root, signs, fields.numbers("centre", (shape[1] - 1,)), separating)


def _likelihood(fields: Fields) -> Likelihood:
    def optional(key: str, least: float = -math.inf) -> float | None:
        return None if fields.absent(key) else fields.number(key, math.nan, least)

    return Likelihood(
        fields.number("deviance", math.inf),
        optional("dispersion", least=0),
        optional("log_likelihood"),
        optional("aic"),
        fields.count("parameters"),
        fields.number("freedom", math.nan),
        fields.get("estimated", bool),
        fields.get("fingerprint", str),
    )


def _metrics(fields: Fields, key: str) -> Metrics | None:
    if fields.absent(key):
        return None
    part = fields.part(key)
    values = part.part("values")
    if key != "metrics":
        fields.require(key, values.stored.keys() == fields.part("metrics").part("values").stored.keys())
    return Metrics(
        {name: values.number(name, math.nan) for name in TITLES if name in values.stored},
        *map(part.count, ("rows", "unscored")),
    )
