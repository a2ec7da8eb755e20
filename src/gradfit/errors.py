"""The exceptions and warnings that users meet."""


class InputError(ValueError):
    """The data or an option can't be used. The message names the cause."""


class DivergedError(ValueError):
    """A diverged model was asked to predict."""


class ConvergenceWarning(UserWarning):
    """A fit ended with a status other than ``converged``."""


class DataWarning(UserWarning):
    """Some rows or values were not taken as they stood, or the data may not be what the fit took it for."""


class WarningNote(str):
    """One of a model's notes that ``fit`` also issues as a DataWarning, as the model may not be the one meant."""

    __slots__ = ()


def missing_extra(feature: str, extra: str) -> ImportError:
    """The error for a feature whose optional dependency isn't installed."""
    return ImportError(f'{feature} needs the "{extra}" extra. In a clone of gradfit, run: pip install ".[{extra}]"')
