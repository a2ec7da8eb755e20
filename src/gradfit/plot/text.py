"""Text in a figure shows as it was typed: no mathematics, and a font that has its letters."""

from __future__ import annotations

import contextlib
from functools import cache

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_LONGEST_NAME = 44
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_PLAIN_FACES = ("Noto Sans CJK SC", "Noto Sans", "PingFang", "Hiragino Sans", "Microsoft YaHei", "WenQuanYi")


def shown(name: object) -> str:
    """A user's name for something, on one line and short enough for an axis."""
    text = "".join(letter if letter.isprintable() else " " if letter.isspace() else "�" for letter in str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 13]}…{text[-12:]}"


def power_of_ten(exponent: int) -> str:
    """Without matplotlib's mathematics, whose parser takes longer to load than a figure takes to draw."""
    return f"{10.0**exponent:g}" if -2 <= exponent <= 3 else f"10{str(exponent).translate(_SUPERSCRIPTS)}"


def number(value: float) -> str:
    """Three digits, or the whole part where that is short."""
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}").replace("-", "−", int(value < 0))


def make_literal(ax: Axes, *others: Text) -> None:
    legend = ax.get_legend()
    titles = [child for child in ax.get_children() if isinstance(child, Text)]
    for text in [*titles, ax.xaxis.label, ax.yaxis.label, *(legend.get_texts() if legend else ()), *others]:
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            own = _letters_of(font_manager.findfont(text.get_fontproperties()))
            families = list(text.get_fontfamily())
            for code in sorted(set(map(ord, text.get_text().replace("\n", ""))) - own):
                if (found := _font_with(code)) is not None:
                    families.append(found.name)
            text.set_fontfamily(list(dict.fromkeys(families)))


@cache
def _letters_of(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # removed since matplotlib listed it, or damaged
        return frozenset()


@cache
def _font_with(code: int) -> font_manager.FontEntry | None:
    return next((font for font in _upright_fonts() if code in _letters_of(font.fname)), None)


@cache
def _upright_fonts() -> list[font_manager.FontEntry]:
    """Plain sans-serif faces come first."""
    manager = font_manager.fontManager
    # matplotlib lists the system's fonts once, and never notices those installed later.
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with contextlib.suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    fonts = [font for font in manager.ttflist if font.style == "normal" and not font.name.startswith("Last Resort")]
    return sorted(fonts, key=lambda font: ([not font.name.startswith(face) for face in _PLAIN_FACES], font.name))
