"""Formulas beside glum and scikit-learn, one row as a dict, and a file that is larger than the memory allowed.

Usage: python benchmarks/formulas.py [--data FOLDER] [policies] [text] [auto] [row] [large]

FOLDER holds shop_reviews.parquet and banking77.parquet. Without names, all but auto and large run.
"""

import argparse
import contextlib
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_of, seconds

import gradfit

TARIFF = "claims ~ ns(age, df=6) + ns(car, df=4) + log(density) + C(region) + C(brand) * C(fuel)"
# The file, its column of text, its target, and how scikit-learn's vectorizer splits that language.
CORPORA = [("shop_reviews", "review", "label", "char"), ("banking77", "text", "category", "word")]
C = 10


def policies(rows=700_000, seed=0):
    rng = np.random.default_rng(seed)
    age, car = 18 + rng.gamma(4, 7, rows).astype(int), rng.gamma(1.6, 4.5, rows).astype(int)
    density, exposure = np.ceil(rng.lognormal(6, 1.9, rows)), rng.uniform(0.05, 1, rows)
    region, brand, fuel = (rng.choice(count, rows, p=rng.dirichlet([3] * count)) for count in (22, 11, 2))
    score = (
        -2.8 + np.exp(-(age - 18) / 8) - 0.02 * car + 0.06 * np.log(density) + np.sin(region) / 5 + brand * fuel / 40
    )
    columns = {"claims": rng.poisson(exposure * np.exp(score)), "exposure": exposure, "age": age, "car": car}
    levels = {"region": region, "brand": brand, "fuel": fuel}
    named = {name: pd.Categorical(codes).rename_categories("L{}".format) for name, codes in levels.items()}
    return pd.DataFrame(columns | {"density": density} | named)


def our_tariff(frame):
    return gradfit.fit(frame, TARIFF, exposure="exposure").stderr


def glums_tariff(frame):
    from glum import GeneralizedLinearRegressor

    splines = "cr(age, df=6, constraints='center') + cr(car, df=4, constraints='center')"
    formula = f"claims ~ {splines} + np.log(density) + C(region) + C(brand) * C(fuel)"
    model = GeneralizedLinearRegressor(family="poisson", alpha=0, formula=formula, drop_first=True, robust=False)
    offset = np.log(frame.exposure.to_numpy())
    model.fit(frame, offset=offset, store_covariance_matrix=True, context={"np": np})
    return np.sqrt(np.diag(model.covariance_matrix_))


def peak_memory(process="self"):
    """In MB, as Linux records it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1000


def peak_of(fit):
    """Of a whole process that makes the frame and fits it."""
    fit(policies())
    return peak_memory()


def compare_policies(data):
    frame, fits = policies(), (our_tariff, glums_tariff)
    for fit in fits:
        fit(frame)
    yield "700,000 policies, to standard errors, s", *(best_of(partial(fit, frame), 5) for fit in fits)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        yield "the same, peak memory, MB", *pool.map(peak_of, fits)


def corpora(data):
    with tempfile.TemporaryDirectory() as folder:
        for name, text, target, analyzer in CORPORA:
            frame, path = pd.read_parquet(data / f"{name}.parquet"), Path(folder) / f"{name}.parquet"
            training = frame[frame.split == "train"]
            training[[text, target]].to_parquet(path, index=False)
            ours = partial(gradfit.fit, path, f"{target} ~ text({text})")
            theirs = partial(pipeline, path, text, target, analyzer)
            test = frame[frame.split == "test"]
            yield name, ours, theirs, len(training), test[[text]].fillna(""), test[target].to_numpy()


def pipeline(path, text, target, analyzer):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    frame = pd.read_parquet(path)
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    return make_pipeline(vectorizer, LogisticRegression(C=C, max_iter=1000)).fit(frame[text].fillna(""), frame[target])


def compare_text(data):
    for name, ours, theirs, rows, X, y in corpora(data):
        fit = partial(ours, l2=1 / (C * rows))
        model, (their_seconds, peer) = fit(), seconds(theirs)
        yield f"{name}, from the file at C = {C}, s", best_of(fit, 4), their_seconds
        yield "its test accuracy, %", 100 * np.mean(model.predict(X) == y), 100 * peer.score(X.iloc[:, 0], y)


def compare_auto(data):
    for name, ours, _, _, X, y in corpora(data):
        elapsed, model = seconds(ours)
        yield f"{name}, with the automatic penalty, s", elapsed, None
        yield "its test accuracy, %", 100 * np.mean(model.predict(X) == y), None


def compare_row(data):
    rng = np.random.default_rng(0)
    frame = policies(5000).assign(**{f"x{at}": rng.normal(size=5000) for at in range(13)})
    model = gradfit.fit(frame, f"{TARIFF} + {' + '.join(frame.columns[-13:])}", exposure="exposure", l2=1e-4)
    row, table = frame[:1].to_dict("records")[0], frame[:1]
    for title, given, calls in (("a dict", row, 2000), ("a data frame", table, 50)):
        best = min(timeit.repeat(partial(model.predict, given), number=calls, repeat=5)) / calls
        yield f"one row of {len(model.terms)} terms, as {title}, µs", best * 1e6, None


def compare_large(data):
    with tempfile.TemporaryDirectory() as folder:
        path, budget = Path(folder) / "policies.csv", 400
        piece = policies(1_000_000)
        header, text = piece[:0].to_csv(index=False), piece.to_csv(index=False, header=False)
        with path.open("w") as file:
            file.writelines([header, *[text] * -(-5 * budget * 10**6 // len(text))])
        del piece, text
        options = ["--formula", TARIFF, "--exposure", "exposure", "--memory", f"{budget}MB"]
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(
            [sys.executable, "-m", "gradfit", "fit", path, *options], stdout=subprocess.DEVNULL
        ) as child:
            while child.poll() is None:
                with contextlib.suppress(TypeError):  # it has just ended
                    peak = peak_memory(child.pid)
                time.sleep(0.05)
        assert not child.returncode
        elapsed = time.perf_counter() - start
        yield f"a CSV file of {path.stat().st_size / 1e6:,.0f} MB under --memory {budget}MB, s", elapsed, None
        yield "the same, peak memory, MB", peak, None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["policies", "text", "row"])
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/large")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", gradfit.DataWarning)
    print("| measure | gradfit | peer | peer / gradfit |\n|---|---|---|---|")
    for chosen in arguments.names:
        for title, own, other in globals()[f"compare_{chosen}"](arguments.data):
            print(
                f"| {title} | {own:.4g} | " + ("| |" if other is None else f"{other:.4g} | {other / own:.2f} |"),
                flush=True,
            )
