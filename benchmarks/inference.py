"""Fixed effects and the negative binomial, from a data frame to standard errors, beside R's fixest on two threads.

    python benchmarks/inference.py [path of Rscript]

R needs fixest. Neither side's time includes reading the table.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_of

import gradfit

THREADS = 2
R_SCRIPT = """
suppressMessages(library(fixest)); setFixest_nthreads({threads}); setFixest_notes(FALSE)
d <- read.csv("{path}", colClasses = c({classes}))
times <- c()
while (!length(times) || sum(times) + min(times) < 4) times <- c(times, system.time({{ m <- {call}; s <- se(m) }})[[3]])
cat(min(times), sprintf("%.12g", c(coef(m)[["{column}"]], s[["{column}"]])))
"""


def panel(workers=100_000, firms=5_000, years=10):
    """Each year one worker in twenty moves to another firm."""
    rng = np.random.default_rng(0)
    moves = rng.random((workers, years)) < 0.05
    spell = np.maximum.accumulate(moves * np.arange(years), axis=1)
    firm = np.take_along_axis(rng.integers(firms, size=(workers, years)), spell, axis=1).ravel()
    worker, year = np.divmod(np.arange(workers * years), years)
    effect = rng.normal(0, 0.5, workers)[worker] + rng.normal(0, 0.3, firms)[firm] + 0.02 * year
    x1, x2 = rng.normal(size=(2, len(worker))) + effect
    score = 0.3 * x1 - 0.2 * x2 + effect
    columns = {"worker": worker, "firm": firm, "year": year, "x1": x1, "x2": x2}
    return pd.DataFrame(columns | {"wage": score + rng.normal(size=len(score)), "count": rng.poisson(np.exp(score))})


def policies(rows=700_000):
    rng = np.random.default_rng(1)
    age, car, density = rng.integers(18, 90, rows), rng.integers(0, 20, rows), rng.normal(6, 2, rows)
    region, brand, fuel = (rng.integers(levels, size=rows) for levels in (22, 11, 2))
    exposure = rng.uniform(0.05, 1, rows)
    score = -2 - 0.01 * age - 0.02 * car + 0.06 * density + rng.normal(0, 0.2, 22)[region] + 0.03 * brand + 0.1 * fuel
    claims = rng.poisson(exposure * np.exp(score) * rng.gamma(1.2, 1 / 1.2, rows))
    levels = {"region": region, "brand": brand, "fuel": fuel}
    numbers = {"claims": claims, "exposure": exposure, "age": age, "car": car, "density": density}
    return pd.DataFrame(
        numbers | {name: pd.Categorical(np.char.add(name, each.astype(str))) for name, each in levels.items()}
    )


def in_r(rscript, path, rows, call, column):
    kinds = {"i": "integer", "f": "numeric", "O": "factor"}
    classes = ", ".join(f'"{kinds[dtype.kind]}"' for dtype in rows.dtypes)
    script = R_SCRIPT.format(threads=THREADS, path=path.as_posix(), classes=classes, call=call, column=column)
    return map(
        float, subprocess.run([rscript, "-"], input=script, text=True, capture_output=True, check=True).stdout.split()
    )


def main(rscript):
    effects, tariff = "x1 + x2 | worker + firm + year", "claims ~ age + car + density + region + brand + fuel"
    workers = panel()
    jobs = [
        ("feols", workers, f"wage ~ {effects}", {"cluster": "firm"}, "cluster = ~firm", "x1"),
        ("fepois", workers, f"count ~ {effects}", {"cluster": "firm", "loss": "poisson"}, "cluster = ~firm", "x1"),
        (
            "fenegbin",
            policies(),
            tariff,
            {"exposure": "exposure", "loss": "negative_binomial"},
            "offset = ~log(exposure)",
            "age",
        ),
    ]
    print("| peer | gradfit, s | fixest, s | ratio | coefficients differ by | errors differ by |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for peer, rows, formula, options, arguments, column in jobs:
            path = Path(folder, f"{len(rows)}.csv")
            if not path.exists():
                rows.to_csv(path, index=False)

            def job(rows=rows, formula=formula, options=options):
                model = gradfit.fit(rows, formula, threads=THREADS, **options)
                assert model.status == "converged" and model.stderr is not None
                return model

            model = job()  # this also loads the compiled kernels
            ours, place = best_of(job, budget=4), 1 + model.names.index(column)
            theirs, coef, stderr = in_r(rscript, path, rows, f"{peer}({formula}, d, {arguments})", column)
            differences = f"{abs(model.estimates[place] / coef - 1):.0e} | {abs(model.stderr[place] / stderr - 1):.0e}"
            print(f"| {peer} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} | {differences} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "Rscript")
