"""Tails of the normal and Student's t distributions. Importing SciPy's would double the time of a small run."""

import math
from functools import lru_cache

_NEARLY_NORMAL = 20_000  # degrees of freedom past which the expansion has more digits than the log-gammas leave


def two_sided_tail(statistic: float, freedom: float) -> float:
    """P(|T| > |statistic|) for Student's t. Infinite degrees of freedom give the normal distribution."""
    size = abs(statistic)
    if not 0 < size < 1e150:
        return math.nan if math.isnan(size) else float(size == 0)
    if freedom == math.inf:
        return math.erfc(size / math.sqrt(2))
    ratio = size * size / freedom
    if freedom > _NEARLY_NORMAL:
        # The normal deviate with the same tail, to the second term (Hill, 1970).
        shifted = freedom - 0.5
        z = math.sqrt(shifted * math.log1p(ratio))
        return two_sided_tail(z + z * (z * z + 3) / (48 * shifted * shifted), math.inf)
    # The tail is the incomplete beta function I(x; a, ½) at x = 1 / (1 + ratio).
    a, x, rest = freedom / 2, 1 / (1 + ratio), ratio / (1 + ratio)
    front = math.exp(math.lgamma(a + 0.5) - math.lgamma(a) - a * math.log1p(ratio)) * math.sqrt(rest / math.pi)
    if x < (a + 1) / (a + 2.5):
        return front / (a * _beta_fraction(x, a, 0.5))
    return 1 - front / (0.5 * _beta_fraction(rest, 0.5, a))


@lru_cache(maxsize=64)
def critical_value(level: float, freedom: float) -> float:
    """The size that |T| stays under with probability ``level``."""
    low, high = 1e-150, 1e150
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if two_sided_tail(middle, freedom) > 1 - level else (low, middle)
    return high


def _beta_fraction(x: float, a: float, b: float) -> float:
    """1 + d₁/(1 + d₂/(1 + ...)), the incomplete beta function's continued fraction, by Lentz's recurrence."""
    value, upper, lower = 1.0, 1.0, 0.0
    for index in range(1, 2000):
        m = index // 2
        term = (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) * x / ((a + index - 1) * (a + index))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if index % 2 and abs(upper * lower - 1) < 1e-15:
            break
    return value


def chi_squared_deviate(statistic: float, freedom: float) -> float:
    """The normal deviate that has about the same upper tail, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * freedom)
    return (math.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(variance)
