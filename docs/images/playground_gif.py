"""Records playground.gif in Chromium. Run it from the repository's root: python docs/images/playground_gif.py"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import gradfit
from gradfit.plot.export.replay import palette_of

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from plot.browser import shared_browser

WIDTH, HEIGHT = 1120, 682
POINTER = np.array([(0, 0), (0, 19), (4.5, 15), (8, 22), (11, 20.5), (7.5, 14), (13, 14)])
RACE = "data=valley&optimizer=momentum&rule.beta=0.8&lr=0.012&steps=50&curve=excess"
RACE += "&pin=lr=0.037%26steps=50&pin=optimizer=adam%26lr=0.25%26steps=50"

browser = shared_browser() or sys.exit("Chromium isn't on the PATH.")
frames, durations = [], []


def shoot(pointer=None, duration=90):
    browser.evaluate("document.getElementById('update-card').hidden = true")  # the picture's edge would cut it
    browser.evaluate("new Promise(done => setTimeout(done, 200))")  # until the surface has been painted finely
    frame = Image.open(io.BytesIO(browser.screenshot())).convert("RGB")
    if pointer is not None:
        ImageDraw.Draw(frame).polygon([*map(tuple, POINTER + pointer)], fill="#1c2430", outline="white")
    frames.append(frame)
    durations.append(duration)


def mouse(kind, place):
    browser.call("Input.dispatchMouseEvent", type=kind, x=place[0], y=place[1], button="left", clickCount=1)


def drag(start, *legs):
    """Each leg is a shift in pixels, the frames that it takes, and the milliseconds to wait after it."""
    place = np.array(start, float)
    mouse("mousePressed", place)
    for shift, count, wait in legs:
        for _ in range(count):
            mouse("mouseMoved", place := place + np.divide(shift, count))
            shoot(place)
        durations[-1] = wait
    mouse("mouseReleased", place)


with tempfile.TemporaryDirectory() as folder:
    gradfit.explore().save(page := Path(folder) / "page.html")
    browser.call("Emulation.setScrollbarsHidden", hidden=True)
    browser.open(page, "data=ten_points&lr=0.02&steps=20&start=150,-0.3", WIDTH, HEIGHT)
    slider = browser.box("#rate")
    decade = (slider["width"] - 20) / 4
    thumb = slider["x"] + 10 + decade * np.log10(0.02 / 0.001), slider["y"] + slider["height"] / 2
    shoot(thumb, 900)
    drag(
        thumb,
        ((1.3 * decade, 0), 8, 700),
        ((0.66 * decade, 0), 6, 900),
        ((4, 0), 1, 1100),
        ((-0.8 * decade, 0), 3, 400),
    )
    fit = browser.box("#fit")
    point = np.add((fit["x"], fit["y"]), browser.evaluate("playground.views[2].pixelOf(9)"))
    drag(point, ((0, 95), 5, 1000))
    browser.open(page, RACE, WIDTH, HEIGHT)
    for step in [*range(13), *range(14, 51, 3)]:
        browser.evaluate(f"playground.player.moveTo({step})")
        shoot(duration={0: 600, 50: 1800}.get(step, 110))

samples = [frames[0], frames[9], frames[15], frames[-1]]
palette = palette_of(Image.fromarray(np.vstack(samples)))
first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
first.save(
    Path(__file__).with_name("playground.gif"),
    save_all=True,
    append_images=rest,
    duration=durations,
    loop=0,
    optimize=True,
)
