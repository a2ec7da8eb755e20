"""How long the playground takes to redraw 2,000 steps on 500 rows while a slider moves. It needs Chromium.

    python benchmarks/playground.py

A redraw runs from the slider's event to the end of that frame's painting, in headless Chromium without a GPU. Each
slider is swept from end to end, so the rate's sweep includes runs that zigzag and runs that diverge.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gradfit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from plot.browser import shared_browser

ROWS, STEPS, MOVES = 500, 2000, 40
CASES = [
    ("squared", "GD", "rate", "optimizer=gd"),
    ("squared", "GD, unscaled", "rate", "optimizer=gd&scale=false"),
    ("squared", "GD, batch 1", "rate", "optimizer=gd&batch=1"),
    ("squared", "Adam, batch 32", "rate", "optimizer=adam&batch=32"),
    ("squared", "Momentum", "option-beta", "optimizer=momentum"),
    ("squared", "GD, 10 columns", "rate", "columns=0,1,2,3,4,5,6,7,8,9"),
    ("squared", "GD, L2", "strength", "penalty=l2"),
    ("logistic", "GD", "rate", "optimizer=gd"),
    ("logistic", "Adam", "rate", "optimizer=adam"),
    ("logistic", "GD, 10 columns", "rate", "columns=0,1,2,3,4,5,6,7,8,9"),
    ("logistic", "GD, L1", "strength", "penalty=l1"),
]
SWEEP = """(async (slider, moves) => {
  const times = [];
  const [low, high] = [Number(slider.min), Number(slider.max)];
  for (let move = 0; move < moves; move++) {
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    slider.value = low + (high - low) * move / (moves - 1);
    slider.dispatchEvent(new Event("input"));
    await scheduler.postTask(() => {}, {priority: "user-blocking"});  // a task runs only after the frame's painting
    times.push(performance.now() - began);
  }
  return times;
})"""


def main():
    browser = shared_browser() or sys.exit("Chromium isn't on the PATH.")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 10)) * rng.uniform(1, 5, 10) + 10
    y = (X - 10) @ rng.normal(size=10) + 5 * rng.normal(size=ROWS)
    print(f"{'loss':10}{'run':17}{'slider':13}{'median':>9}{'9 in 10':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for loss, target in ("squared", y), ("logistic", y > 0):
            gradfit.explore(X, target).save(Path(folder) / f"{loss}.html")
        for loss, run, slider, fragment in CASES:
            browser.open(Path(folder) / f"{loss}.html", f"steps={STEPS}&{fragment}", width=1400, height=900)
            assert browser.evaluate("playground.scene.run.steps") >= STEPS
            times = browser.evaluate(f"{SWEEP}(document.getElementById('{slider}'), {MOVES})")
            assert not browser.complaints()
            median, high = np.percentile(times, [50, 90])
            print(f"{loss:10}{run:17}{slider:13}{median:6.1f} ms{high:7.1f} ms")


if __name__ == "__main__":
    main()
