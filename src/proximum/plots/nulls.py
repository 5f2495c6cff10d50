"""A test's observed value against what chance gives."""

import math

import numpy as np
from matplotlib.axes import Axes

from proximum.core.display import format_number
from proximum.inference.mantel_test import MantelResult
from proximum.inference.permanova import PermanovaResult
from proximum.inference.permdisp import PermdispResult
from proximum.inference.permutations import describe_draws
from proximum.inference.protest import ProtestResult
from proximum.plots import canvas
from proximum.plots.colors import RED, SKY
from proximum.types import Floats

_HEIGHT = 0.8  # of a histogram, whose baselines are 1 apart
_NO_DRAWS = "no permutations were drawn"


def mantel(result: MantelResult, ax: Axes | None) -> Axes:
    """Draw a Mantel test, and return the axes."""
    ax = canvas.axes(ax, (6.4, 3.6))
    if result.z and result.pvalue_is_bound:
        spread = 2 * result.statistic / result.z
        label = "null: mean ± 2 standard deviations"
        ax.fill_between([-spread, spread], 0, _HEIGHT / 2, color=SKY, label=label)
    ax.set_xlabel(f"{result.method.title()} correlation of the pairs")
    name = "Partial Mantel test" if result.partial else "Mantel test"
    found = _p(result.pvalue, "≤" if result.pvalue_is_bound else "=")
    sides = "" if result.alternative == "greater" else f" ({result.alternative})"
    headline, null = f"{name}: r = {result.statistic:.3f}, {found}{sides}", result.null_distribution
    return _single(ax, result.statistic, null, headline, _draws(null, result.exact))


def protest(result: ProtestResult, ax: Axes | None) -> Axes:
    """Draw a Procrustes test, and return the axes."""
    ax = canvas.axes(ax, (6.4, 3.6))
    ax.set_xlabel("Procrustes correlation")
    headline = f"Procrustes test: r = {result.statistic:.3f}, {_p(result.pvalue)}"
    null = result.null_distribution
    return _single(ax, result.statistic, null, headline, _draws(null, result.exact))


def permdisp(result: PermdispResult, ax: Axes | None) -> Axes:
    """Draw a test of equal spread, and return the axes."""
    ax = canvas.axes(ax, (6.4, 3.6))
    ax.set_xlabel("F, adjusted for the sizes of the groups")
    f, null = result.adjusted_statistic, result.null_distribution
    headline = f"PERMDISP: F = {format_number(f, 3)}, {_p(result.pvalue)}"
    return _single(ax, f, null, headline, _draws(null, exact=False))


def permanova(result: PermanovaResult, ax: Axes | None) -> Axes:
    """Draw each term's F against its null, and return the axes."""
    nulls = result.null_distribution
    terms = result.table.iloc[: len(nulls)]
    ax = canvas.axes(ax, (6.4, 2.6 + 0.7 * len(nulls)))
    bases, names = np.arange(len(nulls))[::-1], []
    for base, null in zip(bases, nulls.values(), strict=True):
        _histogram(ax, null, base)
    for base, name, term in zip(bases, nulls, terms.itertuples(), strict=True):
        _observed(ax, term.f, base)
        figures = f"R² = {term.r2:.3f}, {_p(term.pvalue)}"
        if math.isinf(term.f):
            figures += ", F = ∞"
        names.append(f"{canvas.label(name)}\n{figures}")
    canvas.name_rows(ax, bases + _HEIGHT / 2, names)
    ax.set_xlabel("F")
    draws = np.concatenate(list(nulls.values()))
    linear = 10 ** math.ceil(math.log10(draws[np.isfinite(draws)].max(initial=2)))
    if (terms["f"] > 3 * linear).any():  # else a strong term squeezes every null into a line
        ax.set_xscale("symlog", linthresh=linear, linscale=2)
        ax.set_xticks([0, linear // 2, *linear * 10 ** np.arange(9)])
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_xlabel(f"F (logarithmic above {linear:,})")
    return _finish(ax, "PERMANOVA", result._draws or _NO_DRAWS, len(nulls))


def _single(ax: Axes, observed: float, null: Floats, headline: str, draws: str) -> Axes:
    """Draw a test that has one statistic, and return the axes."""
    _histogram(ax, null, 0)
    _observed(ax, observed, 0)
    ax.set_yticks([])
    return _finish(ax, headline, draws, 1)


def _histogram(ax: Axes, null: Floats, base: int) -> None:
    """Draw a histogram of the draws, from `base` up."""
    null = null[np.isfinite(null)]
    if len(null):
        # Draws that differ only by rounding have no range to cut into bins.
        is_one_value = np.allclose(null, null[0], rtol=1e-9, atol=1e-12)
        margin = 0.01 * max(abs(null[0]), 1) if is_one_value else 0
        span = null.min() - margin, null.max() + margin
        counts, edges = np.histogram(null, min(math.isqrt(len(null)) + 4, 40), span)
        heights = base + _HEIGHT * counts / counts.max()
        # The outline keeps in sight a null that is narrower than a pixel.
        bars = ax.stairs(heights, edges, baseline=base, fill=True, color=SKY, linewidth=0.8)
        bars.set(label="null distribution", edgecolor=SKY)


def _observed(ax: Axes, observed: float, base: int) -> None:
    """Draw a line at the observed value, from `base` up."""
    if math.isfinite(observed):
        ax.plot([observed] * 2, [base, base + _HEIGHT], color=RED, linewidth=2, label="observed")


def _finish(ax: Axes, headline: str, draws: str, n_rows: int) -> Axes:
    """Set the limits, the legend and the title, and return the axes."""
    ax.use_sticky_edges = False
    ax.autoscale(axis="x")
    ax.set_ylim(0, n_rows - 0.1)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    canvas.legend_below(ax)
    canvas.title(ax, headline, draws)
    return ax


def _draws(null: Floats, exact: bool) -> str:
    """Return in words what a p-value rests on."""
    return describe_draws(null, exact) if len(null) else _NO_DRAWS


def _p(pvalue: float, relation: str = "=") -> str:
    """Return a p-value as text."""
    return "no p-value" if math.isnan(pvalue) else f"p {relation} {pvalue:.3g}"
