"""A clear error for an unknown keyword of an optimizer, a loss or ``Auto``."""

import difflib
from dataclasses import Field, fields
from typing import Any, ClassVar, Self

from gradfit.errors import InputError

# What other libraries call an option, and how it is written here.
_OTHER_NAMES = {
    **dict.fromkeys(("learning_rate", "alpha", "eta", "eta0", "rate", "step_size"), "lr"),
    **dict.fromkeys(("iterations", "iters", "max_iter", "n_iter", "num_iters", "steps"), "epochs"),
    "momentum": "beta",
    "epsilon": "eps",
    "random_state": "seed",
    **dict.fromkeys(("cv", "k", "nfolds", "n_folds", "n_splits"), "folds"),
    **dict.fromkeys(("alphas", "lambdas"), "strengths"),
    "delta": "threshold",
    **dict.fromkeys(("p", "var_power"), "power"),
}


class CheckedKeywords:
    """The base of a dataclass that users call. An unknown keyword raises InputError, with the call that was meant."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __new__(cls, *values: Any, **options: Any) -> Self:
        for name in sorted(options.keys() - set(cls._keywords())) if options else ():
            meant = _OTHER_NAMES.get(name) or next(iter(difflib.get_close_matches(name, cls._keywords(), 1, 0.75)), "")
            raise InputError(f"{cls.__name__} has no option {name}. {cls._advice(name, meant, options[name])}")
        return super().__new__(cls)

    @classmethod
    def _keywords(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def _advice(cls, name: str, meant: str, value: object) -> str:
        if meant in (known := cls._keywords()):
            return f"Write {cls.__name__}({meant}={value!r})."
        return f"Its options are {', '.join(known)}." if known else "It has none."
