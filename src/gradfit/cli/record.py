"""What ``gradfit fit --json`` prints."""

from dataclasses import asdict
from typing import Any

from gradfit.engine.arrays import Array
from gradfit.model.result import Model
from gradfit.model.table import Columns
from gradfit.output.strict_json import strict_json


def as_json(model: Model, anova: Columns | None = None) -> str:
    """For softmax, each value of the intercept or of a column is a list in the order of the classes."""

    def by_name(values: Array | None) -> dict[str, Any] | None:
        """From the shape of a path row, perhaps with a further axis."""
        if values is None:
            return None
        intercept, *rest = (values if len(model.parameters) == 1 else values.swapaxes(0, 1)).tolist()
        return {"intercept": intercept, "coef": dict(zip(model.names, rest, strict=True))}

    rule, held_out = model.optimizer, model.measured[1]
    return strict_json(
        {
            "status": model.status,
            "message": model.message,
            "target": model.target,
            "loss": model.loss,
            "loss_options": asdict(model.loss_function),
            "classes": model.classes,
            "positive_class": model.positive_class,
            "rows": model.rows,
            "objective": model.objective,
            "gap": model.gap,
            "steps": model.history.step[-1],
            "passes": model.passes,
            "optimizer": rule and rule.record(),
            "l1": model.l1,
            "l2": model.l2,
            "intercept": model.intercept,
            "coef": dict(zip(model.names, model.coef.T.tolist(), strict=True)),
            "stderr": by_name(model.stderr),
            "pvalues": by_name(model.pvalues),
            "intervals": by_name(model.intervals()),
            "stderr_note": model.stderr_note,
            **{key: getattr(model, key) for key in ("deviance", "dispersion", "log_likelihood", "aic")},
            **({"anova": anova} if anova else {}),
            "metrics": model.metrics,
            "test_rows": held_out and held_out.rows,
            "test_metrics": model.test_metrics,
            "constant": model.constant,
            "aliased": model.aliased,
            "escaping": model.escaping,
            "notes": model.notes,
        }
    )
