"""Draws the pictures in this folder. Run it from the repository's root: python docs/images/draw.py"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import gradfit
from gradfit import plot
from gradfit.plot.export.replay import palette_of

FOLDER = Path(__file__).parent
warnings.simplefilter("ignore", gradfit.ConvergenceWarning)


def keep(figure, name, dpi=100):
    """With a palette, which makes the file a third of the size."""
    figure.savefig(path := FOLDER / name, dpi=dpi)
    with Image.open(path) as image:
        full = image.convert("RGB")
    full.quantize(palette=palette_of(full), dither=Image.Dither.NONE).save(path, optimize=True)
    plt.close(figure)


rule = gradfit.Adam(lr=12, beta1=0.88, start=[-60, 3])
keep(plot.overview(gradfit.fit("examples/diabetes.csv", "Y", features="BMI", optimizer=rule)), "descent.png", 110)

rule = gradfit.Adagrad(lr=1, start=[-120, -4], scale=False, epochs=100_000)
plot.save(gradfit.fit("examples/ten_points.csv", "y", optimizer=rule), FOLDER / "adagrad.gif")

keep(plot.scaling(gradfit.compare("examples/diabetes.csv", "Y", features="BMI")), "scaling.png")
keep(plot.race(gradfit.compare("examples/diabetes.csv", "Y")), "race.png")
keep(plot.race(gradfit.compare(gradfit.functions.valley)), "valley.png")
