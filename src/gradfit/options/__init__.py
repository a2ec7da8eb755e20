"""The options of ``fit``. Each is declared once, in ``groups``, with its default, its check, its help and its flag.

Python, ``compare``, the estimators and the command line all read these declarations. NumPy isn't imported until a
check needs it, so ``gradfit --help`` stays quick.
"""

from gradfit.options.declaring import checked_switch
from gradfit.options.groups import OPTIONS, DataOptions, ReadOptions, Roles, Settings, print_progress
from gradfit.options.kinds import WHITESPACE, as_optimizer, several
from gradfit.options.unknown import refuse_unknown

__all__ = [
    "OPTIONS",
    "WHITESPACE",
    "DataOptions",
    "ReadOptions",
    "Roles",
    "Settings",
    "as_optimizer",
    "checked_switch",
    "print_progress",
    "refuse_unknown",
    "several",
]
