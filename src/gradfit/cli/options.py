"""The flags, declared once for every command that takes them. Each carries the name of its Python argument.

A flag that defaults to None leaves the default to the library, so that it stands in one place.
"""

from typing import Annotated, Any

from typer import Argument, Option


def _flag(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


def _switch(names: str, text: str) -> Any:
    return Option(names, help=text, show_default=False)


Data = Annotated[
    list[str],
    Argument(metavar="DATA", help="CSV, TSV, Parquet, Excel or LIBSVM files, a glob, or - for standard input."),
]

# The columns
Target = Annotated[str | None, _flag("COL", "The column to predict: its name, or its position from 1.", "--target")]
Features = Annotated[list[str] | None, _flag("A,B", "Use only these columns.")]
Exclude = Annotated[list[str] | None, _flag("A,B", "Leave these columns out.")]
Categorical = Annotated[list[str] | None, _flag("A,B", "Columns whose numbers are codes for categories.")]
Weights = Annotated[str | None, _flag("COL", "The rows' weights.")]
Offset = Annotated[str | None, _flag("COL", "A column to add to the score, with no coefficient.")]
Exposure = Annotated[str | None, _flag("COL", "The time or size that a count was observed over.")]
MinCount = Annotated[int | None, _flag("N", "Pool the levels that have fewer rows than this.")]
Missing = Annotated[str | None, _flag("drop|mean", "Drop rows that lack a number (the default), or fill it in.")]
Na = Annotated[list[str] | None, _flag("TEXT", "Another marker for a missing value, such as -200. May be repeated.")]

# How a file is written
Sep = Annotated[str | None, _flag("CHAR", 'The separator: one character, "tab" or "space".')]
Decimal = Annotated[str | None, _flag(".|,", "The decimal mark.")]
Skip = Annotated[int | None, _flag("N", "The number of lines above the table.")]
Header = Annotated[bool | None, _switch("--header/--no-header", "Whether the first row names the columns.")]
DateFormat = Annotated[str | None, _flag("PATTERN", "How dates are written, such as %d/%m/%Y.")]
Encoding = Annotated[str | None, _flag("CODEC", "The text encoding if it isn't UTF-8, such as cp1252 or gbk.")]
Sheet = Annotated[str | None, _flag("NAME", "The worksheet: its name, or its position from 1.")]

# The model
Loss = Annotated[
    str | None,
    _flag("NAME", "auto (the default), squared, logistic, softmax, poisson, gamma, tweedie, huber or squared_hinge."),
]
Threshold = Annotated[
    float | None, _flag("X", "Huber's threshold, in the target's units. Default: from the residuals.")
]
Power = Annotated[float | None, _flag("X", "Tweedie's power, between 1 and 2. Default: 1.5.")]
L1 = Annotated[str | None, _flag("X|auto", "The lasso penalty. auto chooses it by cross-validation.")]
L2 = Annotated[str | None, _flag("X|auto", "The ridge penalty. auto chooses it by cross-validation.")]
Folds = Annotated[int | None, _flag("N", "The folds for an automatic penalty. Default: 5.")]
Intercept = Annotated[bool | None, _switch("--intercept/--no-intercept", "Fit an intercept. Default: yes.")]
Tol = Annotated[float | None, _flag("X", "The relative excess that counts as converged. Default: 1e-8.")]

# The textbook optimizers
Optimizer = Annotated[
    str | None, _flag("NAME", "gd, momentum, adagrad, rmsprop or adam. The default optimizer needs no tuning.")
]
Lr = Annotated[str | None, _flag("X|auto", "The learning rate. Default: auto, set from the curvature.")]
BatchSize = Annotated[int | None, _flag("N", "Rows in each step: 1 for stochastic descent. Default: all.")]
Schedule = Annotated[str | None, _flag("NAME", "constant (the default), or sqrt for lr / sqrt(t + 1).")]
Epochs = Annotated[int | None, _flag("N", "The most passes over the data. Default: 1500.")]
Start = Annotated[str | None, _flag("B,W,...", "The intercept and coefficients to start from, or random. Default: 0.")]
Scale = Annotated[bool | None, _switch("--scale/--no-scale", "Descend on standardised columns. Default: yes.")]
StepTol = Annotated[float | None, _flag("X", "Stop after a step whose absolute values sum to less than this.")]
Shuffle = Annotated[bool | None, _switch("--shuffle/--no-shuffle", "A new row order in each epoch. Default: yes.")]
Beta = Annotated[float | None, _flag("X", "momentum: the share of the velocity that is kept. Default: 0.9.")]
Nesterov = Annotated[bool | None, _switch("--nesterov", "momentum: use Nesterov's look-ahead.")]
Rho = Annotated[float | None, _flag("X", "rmsprop: the memory of squared gradients. Default: 0.9.")]
Beta1 = Annotated[float | None, _flag("X", "adam: the memory of gradients. Default: 0.9.")]
Beta2 = Annotated[float | None, _flag("X", "adam: the memory of squared gradients. Default: 0.999.")]
Eps = Annotated[float | None, _flag("X", "adagrad, rmsprop and adam: what is added to the divisor.")]
Seed = Annotated[int | None, _flag("N", "For samples, row order, a random start, folds and the holdout. Default: 0.")]

# The statistics
Holdout = Annotated[float | None, _flag("FRACTION", "Keep this share of the rows from training, and score them.")]
Test = Annotated[str | None, _flag("FILE", "Score the rows of this file too.")]
WeightKind = Annotated[str | None, _flag("KIND", "frequency (the default: repeated rows), or precision.")]
Robust = Annotated[bool | None, _switch("--robust", "Sandwich standard errors.")]
Stderr = Annotated[
    bool | None,
    _switch("--stderr/--no-stderr", "Compute standard errors. Default: if quick, or to be saved or reported."),
]

# The machine
Threads = Annotated[int | None, Option(metavar="N", min=1, help="The threads to use. Default: one for each core.")]
Memory = Annotated[str | None, _flag("SIZE", "A limit for the whole process, such as 500MB.")]
Device = Annotated[str | None, _flag("cpu|cuda", "Where to fit. Default: cpu.")]
Scheduler = Annotated[str | None, _flag("ADDRESS", "Fit on a Dask cluster, whose workers read the files.")]

# The output
Save = Annotated[str | None, _flag("MODEL", "Write the model to this JSON file.")]
Json = Annotated[bool, _switch("--json", "Print one JSON object and nothing else.")]
LogEvery = Annotated[int | None, _flag("N", "Print the objective every N steps.")]
Plot = Annotated[str | None, _flag("FILE", "Draw the fit, the surface and the loss curve: .png, .svg, .pdf or .gif.")]
Figure = Annotated[
    str | None, _flag("NAME", "Draw just one figure: fit, surface, loss, coefficients, path or validation.")
]
Report = Annotated[str | None, _flag("FILE", "Write an offline HTML report.")]
Axes = Annotated[str | None, _flag("A,B", "The two parameters that the surface shows.")]
XRange = Annotated[str | None, _flag("LO,HI", "The surface's horizontal range.")]
YRange = Annotated[str | None, _flag("LO,HI", "The surface's vertical range.")]
Against = Annotated[str | None, _flag("UNIT", "The loss curve's axis: steps, passes or seconds.")]
