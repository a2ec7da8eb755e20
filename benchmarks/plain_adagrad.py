"""The Adagrad example as a plain Python and matplotlib script: the yardstick for ``figures.py``.

Usage: python benchmarks/plain_adagrad.py DATA.csv FIGURE.png
"""

import csv
import math
import sys

import matplotlib.pyplot as plt

with open(sys.argv[1]) as file:
    points = [(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)]


def measure(b, w):
    """The mean of half the squared error, and its two slopes."""
    loss = b_slope = w_slope = 0.0
    for x, y in points:
        error = b + w * x - y
        loss += error * error
        b_slope += error
        w_slope += error * x
    return loss / (2 * len(points)), b_slope / len(points), w_slope / len(points)


b, w, b_squares, w_squares = -120.0, -4.0, 0.0, 0.0
bs, ws, losses = [b], [w], []
for _ in range(100_000):
    loss, b_slope, w_slope = measure(b, w)
    b_squares += b_slope**2
    w_squares += w_slope**2
    b -= b_slope / math.sqrt(b_squares)
    w -= w_slope / math.sqrt(w_squares)
    bs.append(b)
    ws.append(w)
    losses.append(loss)
print(b, w)

b_grid = [-200 + 100 * i / 199 for i in range(200)]
w_grid = [-5 + 10 * i / 199 for i in range(200)]
heights = [[math.log10(measure(each_b, each_w)[0]) for each_b in b_grid] for each_w in w_grid]

figure, (fit, surface, curve) = plt.subplots(1, 3, figsize=(15.3, 4.9))
fit.scatter(*zip(*points, strict=True))
fit.plot([0, 620], [b, b + 620 * w])
fit.set(title="Fit", xlabel="x", ylabel="y")
figure.colorbar(surface.contourf(b_grid, w_grid, heights, 16))
surface.plot(bs, ws, color="red")
surface.set(title="Loss surface", xlabel="b", ylabel="w")
curve.loglog(range(1, len(losses) + 1), losses)
curve.set(title="Loss curve", xlabel="Steps", ylabel="Loss")
figure.savefig(sys.argv[2], dpi=120)
