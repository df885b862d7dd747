"""How well readers agree on a measure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_NORMAL_95 = 1.96


@dataclass(frozen=True)
class Agreement:
    """Of two readers, over some scans. What too few scans cannot give is None."""

    n: int
    #: ICC(2,1), and its 95% interval.
    icc: float | None
    icc_low: float | None
    icc_high: float | None
    #: The mean of the first reader's value less the second's, and the 95% limits of agreement.
    bias: float
    low: float | None
    high: float | None


def agreement_of(values: ArrayLike) -> Agreement:
    """From values of shape (scan, 2)."""
    table = np.asarray(values, float)
    differences = table[:, 0] - table[:, 1]
    bias = float(differences.mean())
    if len(table) < 2:
        return Agreement(len(table), None, None, None, bias, None, None)
    reach = _NORMAL_95 * float(differences.std(ddof=1))
    value, low, high = icc(table) or (None, None, None)
    return Agreement(len(table), value, low, high, bias, bias - reach, bias + reach)


def icc(values: ArrayLike) -> tuple[float, float, float] | None:
    """ICC(2,1) and its 95% interval (Shrout and Fleiss, doi:10.1037/0033-2909.86.2.420).

    It is two-way random, of absolute agreement, and for a single reader. The values have the shape
    (scan, reader). None if the scans do not differ, as then there is nothing to agree on.
    """
    table = np.asarray(values, float)
    (n, k), centred = table.shape, table - table.mean()
    scans, readers = centred.mean(1, keepdims=True), centred.mean(0)
    between = k * np.square(scans).sum() / (n - 1)
    bias = n * np.square(readers).sum() / (k - 1)
    error = np.square(centred - scans - readers).sum() / ((n - 1) * (k - 1))
    if between <= 1e-20 * np.square(table).mean():
        return None
    r = (between - error) / (between + (k - 1) * error + k * (bias - error) / n)
    if r > 1 - 1e-12:
        return 1.0, 1.0, 1.0
    a = k * r / (n * (1 - r))
    b = 1 + (n - 1) * a
    spread = (a * bias) ** 2 / (k - 1) + (b * error) ** 2 / ((n - 1) * (k - 1))
    freedom = max((a * bias + b * error) ** 2 / spread, 0.05) if spread else n - 1
    lower, upper = special.fdtri(n - 1, freedom, 0.975), special.fdtri(freedom, n - 1, 0.975)
    rest = k * bias + (k * n - k - n) * error
    return (
        float(r),
        float(n * (between - lower * error) / (lower * rest + n * between)),
        float(n * (upper * between - error) / (rest + n * upper * between)),
    )
