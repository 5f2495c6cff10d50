"""How often each test rejects at 5% with its default settings, as a Markdown table.

    python benchmarks/calibration.py                     # everything, on one core
    python benchmarks/calibration.py compare --runs 200  # the names that start with "compare"

The exit status is 1 if a rate misses its target. docs/calibration.md explains the scenarios.
"""

import argparse
import math
import sys
import zlib
from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from scipy.spatial.distance import pdist, squareform
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from threadpoolctl import threadpool_limits
from tqdm import trange

import proximum

LEVEL = 0.05
TRUE_NULL, AT_MOST_LEVEL, POWER = (0.03, 0.07), (0.0, 0.07), (0.9, 1.0)
ROWS, COLUMNS, TREES = 120, 5, 40
ADDITIVE_ROWS = 40
MODELS = {
    "forest": partial(RandomForestClassifier, TREES),
    "boosting": partial(HistGradientBoostingClassifier, max_iter=TREES),
    "lightgbm": partial(
        LGBMClassifier, n_estimators=TREES, subsample=0.7, subsample_freq=1, n_jobs=1, verbose=-1
    ),
}


class Sample:
    """Normal features around `shift`, labels that follow two of them, and a forest of the two."""

    def __init__(self, rng, shift=0.0):
        noise = rng.normal(size=(ROWS, COLUMNS))
        self.X = noise + np.reshape(shift, (-1, 1))
        self.y = self.X[:, 0] + self.X[:, 1] + rng.normal(size=ROWS) > 0
        self.seed = int(rng.integers(2**31))

    def proximity(self, *, X=None, y=None, seed=None, trees=TREES, kind="inbag"):
        """Fit the forest, with whatever is given in place of the sample's own."""
        X, y = self.X if X is None else X, self.y if y is None else y
        forest = RandomForestClassifier(trees, random_state=self.seed if seed is None else seed)
        return proximum.as_proximity(forest.fit(X, y), X, kind=kind)

    @cached_property
    def inbag(self):
        return self.proximity()


class Run:
    """One simulated study. Scenarios share its forests, since fitting is most of the work."""

    def __init__(self, number):
        self.number = number
        self.unrelated = [Sample(self.rng(f"unrelated {k}")) for k in range(3)]
        self.site = np.arange(ROWS) % 3
        self.by_site = [Sample(self.rng(f"site {k}"), self.site - 1.0) for k in range(2)]
        self.fits = {}

    def rng(self, purpose):
        """A stream for each purpose, so that no result depends on which scenarios are chosen."""
        return np.random.default_rng([self.number, zlib.crc32(purpose.encode())])

    @cached_property
    def sharing_a_covariate(self):
        """The covariate, and two forests whose other features and noise are their own."""
        rng = self.rng("covariate")
        shared, found = rng.normal(size=ROWS), []
        for _ in range(2):
            X = np.column_stack([shared, rng.normal(size=(ROWS, COLUMNS - 1))])
            y = shared + X[:, 1] + rng.normal(size=ROWS)
            forest = RandomForestRegressor(TREES, random_state=rng.integers(2**31))
            found.append(proximum.as_proximity(forest.fit(X, y), X))
        return shared, *found

    @cached_property
    def fitted_to_noise(self):
        """Labels that nothing predicts, and their forest: enough trees to define every pair."""
        rng = self.rng("noise")
        X, y = rng.normal(size=(ROWS, COLUMNS)), rng.integers(2, size=ROWS)
        return RandomForestClassifier(150, random_state=rng.integers(2**31)).fit(X, y), X, y

    @cached_property
    def deep(self):
        """A regression forest's proximity, which is close to the identity."""
        rng = self.rng("deep")
        X = rng.normal(size=(ROWS, COLUMNS))
        forest = RandomForestRegressor(TREES, max_features=2, random_state=rng.integers(2**31))
        return proximum.as_proximity(forest.fit(X, X[:, 0] + X[:, 1] + rng.normal(size=ROWS)), X)

    @cached_property
    def repeated(self):
        """Subjects with two to six visits, and a forest whose features follow both."""
        rng = self.rng("repeated")
        visits = rng.permutation(np.tile([2, 3, 4, 5, 6], ROWS // 20))
        subject = np.repeat(np.arange(len(visits)), visits)
        visit = np.concatenate([np.arange(count) for count in visits])
        level = rng.normal(size=len(visits))
        sample = Sample(rng, level[subject] + visit / 3)
        return sample.inbag, subject, visit, level

    def fitted(self, model, signal):
        """The proximity of ROWS training rows and as many held-out ones, with X and the labels."""
        if (model, signal) not in self.fits:
            rng = self.rng(f"fit {signal}")
            X = rng.normal(size=(2 * ROWS, COLUMNS))
            y = signal * (X[:, 0] + X[:, 1]) + rng.normal(size=2 * ROWS) > 0
            fit = MODELS[model](random_state=int(rng.integers(2**31))).fit(X[:ROWS], y[:ROWS])
            self.fits[model, signal] = proximum.as_proximity(fit, X), X, y
        return self.fits[model, signal]


def unrelated(run, rng, test, **options):
    a, b, _ = run.unrelated
    return test(a.inbag, b.inbag, rng=rng, **options).pvalue


def within_sites(run, rng):
    a, b = run.by_site
    return proximum.mantel_test(a.inbag, b.inbag, strata=run.site, rng=rng).pvalue


def undefined_pairs(run, rng):
    # A pair is out of bag in 13% of the trees, so 15 trees leave about 11% of the pairs undefined.
    a, b = (sample.proximity(trees=15, kind="oob") for sample in run.unrelated[:2])
    return proximum.mantel_test(a, b, rng=rng).pvalue


N_PAIRS = math.comb(ADDITIVE_ROWS, 2)
PAIRS = {
    "normal": lambda sample, rng: rng.normal(size=N_PAIRS),
    "skewed": lambda sample, rng: rng.exponential(size=N_PAIRS) ** 2,
    "distances": lambda sample, rng: -pdist(rng.normal(size=(ADDITIVE_ROWS, 2))),
    "forest": lambda sample, rng: sample.inbag.to_numpy()[np.triu_indices(ADDITIVE_ROWS, 1)],
}


def additive(run, rng, given, noise):
    """A = C + E and B = C + F, where C, E and F are independent and equally variable."""
    sorts = zip((given, noise, noise), run.unrelated, strict=True)
    c, e, f = (x / x.std() for x in (PAIRS[sort](sample, rng) for sort, sample in sorts))
    a, b, c = (squareform(x - x.max()) + np.eye(ADDITIVE_ROWS) for x in (c + e, c + f, c))
    return proximum.mantel_test(a, b, given=c, rng=rng).pvalue


def shared_covariate(run, rng, band=None):
    shared, a, b = run.sharing_a_covariate
    given = proximum.from_dissimilarity(pdist(shared[:, None]))
    strata = None if band is None else shared.argsort().argsort() // band
    return proximum.mantel_test(a, b, given=given, strata=strata, rng=rng).pvalue


def null_term(run, rng, terms, copied=0.0, **options):
    """The site shapes the forest. `null` is a random factor that copies it in a share of rows."""
    null = np.where(rng.random(ROWS) < copied, run.site, rng.integers(3, size=ROWS))
    data = {"null": null.astype(str), "site": run.site.astype(str)}
    result = proximum.permanova(run.by_site[0].inbag, terms, data, rng=rng, **options)
    return result.table.pvalue["null"]


def null_term_in_strata(run, rng):
    data = {name: 2 * run.site + rng.normal(size=ROWS) for name in ("other", "null")}
    result = proximum.permanova(
        run.by_site[0].inbag, "~ other + null", data, strata=run.site, rng=rng
    )
    return result.table.pvalue["null"]


def repeated_measures(run, rng, terms, tested, *, with_subjects=True):
    """`level` and `visit` shape the forest. `score` follows `level`, and the rest are random."""
    prox, subject, visit, level = run.repeated
    data = {
        "arm": rng.permutation(np.arange(len(level)) % 2).astype(str)[subject],
        "score": (level + rng.normal(size=len(level)))[subject],
        "level": level[subject],
        "visit": visit,
        "dose": rng.normal(size=ROWS),
    }
    subjects = subject if with_subjects else None
    return proximum.permanova(prox, terms, data, subjects=subjects, rng=rng).table.pvalue[tested]


def own_trends(run, rng, sizes, effect=0.0, argument="subjects", course="visit"):
    """Subjects that each drift in their own way, from places that follow their arm."""
    arm = random_groups(rng, sizes)
    visits = rng.integers(3, 7, len(arm))
    subject = np.repeat(np.arange(len(arm)), visits)
    visit = np.concatenate([np.arange(count) for count in visits])
    start, drift = rng.normal(size=(2, len(arm), COLUMNS)) + np.outer([2, effect], arm)[:, :, None]
    points = start[subject] + (1 + drift[subject]) * visit[:, None] / 2
    prox = proximum.from_dissimilarity(pdist(points + rng.normal(size=points.shape)))
    data = {"arm": arm[subject].astype(str), "visit": visit}
    result = proximum.permanova(prox, f"~ arm * ({course})", data, rng=rng, **{argument: subject})
    return result.table.pvalue["arm:visit"]


def random_groups(rng, sizes):
    return rng.permutation(np.repeat(np.arange(len(sizes)), sizes))


def on_points(run, rng, sizes, *, metric="euclidean", scale=1.0, draw="normal"):
    """Points whose groups lie far apart. `scale` stretches the first group."""
    groups = random_groups(rng, sizes)
    points = getattr(rng, draw)(size=(len(groups), COLUMNS)) * np.where(groups, 1, scale)[:, None]
    return proximum.from_dissimilarity(pdist(points + 3 * groups[:, None], metric)), groups


def on_forest(run, rng, sizes):
    return run.unrelated[0].inbag, random_groups(rng, sizes)


def on_deep_forest(run, rng, sizes):
    return run.deep, random_groups(rng, sizes)


def on_full_leaves(run, rng, sizes):
    """A booster's training rows, of which each of its few leaves must hold 20."""
    return run.fitted("lightgbm", 1)[0].subset(slice(ROWS)), random_groups(rng, sizes)


def equal_spread(run, rng, study, sizes, **options):
    return proximum.permdisp(*study(run, rng, sizes), rng=rng, **options).pvalue


def equal_spread_in_strata(run, rng):
    """The site sets the spread, and the groups follow the site."""
    groups = np.where(rng.random(ROWS) < 0.6, run.site, rng.integers(3, size=ROWS))
    prox = proximum.from_dissimilarity(pdist(run.unrelated[0].X * (1 + run.site[:, None])))
    return proximum.permdisp(prox, groups, strata=run.site, rng=rng).pvalue


def strata_far_apart(run, rng):
    """Two sites lie far apart, and one group is mostly at the first."""
    site, groups = np.arange(80) >= 40, np.repeat([0, 1, 0, 1], [20, 20, 4, 36])
    points = rng.normal(size=(80, COLUMNS)) + 4 * site[:, None]
    prox = proximum.from_dissimilarity(pdist(points))
    return proximum.permdisp(prox, groups, strata=site, rng=rng).pvalue


def unadjusted_spread(run, rng, study, sizes):
    """The plain F against the same permutations."""
    result = proximum.permdisp(*study(run, rng, sizes), rng=rng)
    return np.mean([1, *(result.null_distribution >= result.statistic)])


def pairs_of_groups(run, rng, column, pairs=slice(None)):
    table = proximum.pairwise_permanova(*on_forest(run, rng, [15, 25, 35, 45]), rng=rng)
    return table[column][pairs].min()


def out_of_bag_outcome(run, rng):
    forest, X, y = run.fitted_to_noise
    prox = proximum.as_proximity(forest, X, kind="oob")
    return proximum.permanova(prox, y, rng=rng).table.pvalue["group"]


TRAINING, HELD_OUT = slice(ROWS), slice(ROWS, None)
HALF, MIXED = slice(ROWS // 2), slice(ROWS + ROWS // 4)
TERMS = {
    "outcome": lambda X, y, rng: y,
    "random": lambda X, y, rng: rng.normal(size=len(y)),
    "input": lambda X, y, rng: X[:, 0],
    "proxy": lambda X, y, rng: X[:, 0] + X[:, 1] + rng.normal(size=len(y)) > 0,
}


def term_of_a_model(run, rng, model, *, signal=0.0, rows=TRAINING, term="outcome"):
    prox, X, y = run.fitted(model, signal)
    data = {"term": TERMS[term](X, y, rng)[rows]}
    return proximum.permanova(prox.subset(rows), "~ term", data, rng=rng).table.pvalue["term"]


def partial_power(run, rng):
    """A = C + D + E and B = C + D + F, which still share D once C is removed."""
    c, d, e, f = (-pdist(rng.normal(size=(ADDITIVE_ROWS, 2))) for _ in range(4))
    a, b, c = (proximum.from_dissimilarity(-x) for x in (c + d + e, c + d + f, c))
    return proximum.mantel_test(a, b, given=c, rng=rng).pvalue


def refit(run, rng, *, reseed=True, permute=False, flipped=0.0):
    sample = run.unrelated[0]
    # Rolling never leaves the columns as they were, which would make the two forests identical.
    X = np.roll(sample.X, rng.integers(1, COLUMNS), axis=1) if permute else sample.X
    y = sample.y ^ (rng.permutation(ROWS) < flipped * ROWS)
    other = sample.proximity(X=X, y=y, seed=rng.integers(2**31) if reseed else None)
    return proximum.compare(sample.inbag, other, rng=rng).pvalue


class Scenario(NamedTuple):
    pvalue: Callable[[Run, np.random.Generator], float]
    target: tuple[float, float] | None = TRUE_NULL  # None where the test is known not to hold
    runs: int = 1000


def by_model(name, target, **options):
    """A scenario for each of the MODELS."""
    return {
        f"{name}-{model}": Scenario(partial(term_of_a_model, model=model, **options), target)
        for model in MODELS
    }


def spread(study, sizes, target=TRUE_NULL, **options):
    return Scenario(partial(equal_spread, study=study, sizes=sizes, **options), target)


def subjects(terms, tested, target=TRUE_NULL, **options):
    return Scenario(partial(repeated_measures, terms=terms, tested=tested, **options), target)


EQUAL, UNEQUAL, TINY = [40, 40, 40], [15, 35, 70], [3, 5, 6, 6]

SCENARIOS = {
    "mantel-pearson": Scenario(partial(unrelated, test=proximum.mantel_test)),
    "mantel-spearman": Scenario(partial(unrelated, test=proximum.mantel_test, method="spearman")),
    "mantel-strata": Scenario(within_sites),
    "mantel-undefined-pairs": Scenario(undefined_pairs),
    **{
        f"partial-{given}-{noise}": Scenario(
            partial(additive, given=given, noise=noise),
            runs=1000 if "forest" in (given, noise) else 2000,
        )
        for given, noise in product(["normal", "distances", "forest"], PAIRS)
    },
    "partial-power": Scenario(partial_power, POWER),
    "covariate": Scenario(shared_covariate, AT_MOST_LEVEL),
    "permanova-alone": Scenario(partial(null_term, terms="~ null")),
    "permanova-before-strong": Scenario(partial(null_term, terms="~ null + site")),
    "permanova-correlated": Scenario(partial(null_term, terms="~ null + site", copied=0.6)),
    "permanova-strata": Scenario(null_term_in_strata),
    "subjects-between": subjects("~ arm", "arm"),
    "subjects-between-correlated": subjects("~ score + level + visit", "score"),
    "subjects-within": subjects("~ arm + dose + visit", "dose"),
    "subjects-interaction": subjects("~ arm * visit", "arm:visit"),
    "subjects-interaction-factor": subjects("~ arm * C(visit)", "arm:C(visit)"),
    "subjects-trends": Scenario(partial(own_trends, sizes=[6, 9, 15])),
    "subjects-trends-curved": Scenario(
        partial(own_trends, sizes=[6, 9, 15], course="visit + I(visit**2)")
    ),
    "subjects-trends-power": Scenario(partial(own_trends, sizes=[15, 15], effect=1.0), None),
    "pairwise-one": Scenario(partial(pairs_of_groups, column="pvalue_raw", pairs=slice(1))),
    "pairwise-family": Scenario(partial(pairs_of_groups, column="pvalue"), AT_MOST_LEVEL),
    "permdisp-points": spread(on_points, UNEQUAL),
    "permdisp-points-mean": spread(on_points, UNEQUAL, centre="mean"),
    "permdisp-cityblock": spread(partial(on_points, metric="cityblock"), EQUAL),
    "permdisp-forest-equal": spread(on_forest, EQUAL),
    "permdisp-forest": spread(on_forest, UNEQUAL),
    "permdisp-forest-mean": spread(on_forest, UNEQUAL, centre="mean"),
    "permdisp-deep": spread(on_deep_forest, UNEQUAL),
    "permdisp-deep-equal": spread(on_deep_forest, EQUAL),
    "permdisp-deep-rare": spread(on_deep_forest, [6, 114], AT_MOST_LEVEL),
    "permdisp-full-leaves-rare": spread(on_full_leaves, [6, 114], AT_MOST_LEVEL),
    "permdisp-skewed-mean": spread(partial(on_points, draw="exponential"), EQUAL, centre="mean"),
    "permdisp-strata": Scenario(equal_spread_in_strata),
    "permdisp-strata-apart": Scenario(strata_far_apart),
    "permdisp-power": spread(partial(on_points, scale=1.5), UNEQUAL, POWER),
    **by_model("outcome-inbag", AT_MOST_LEVEL),
    **by_model("outcome-mixed", AT_MOST_LEVEL, rows=MIXED),
    **by_model("outcome-held-out", TRUE_NULL, rows=HELD_OUT),
    **by_model("outcome-held-out-power", POWER, signal=1.0, rows=HELD_OUT),
    **by_model("term-random", TRUE_NULL, signal=1.0, term="random"),
    **by_model("term-input", POWER, signal=1.0, term="input"),
    **by_model("term-proxy", POWER, signal=1.0, term="proxy"),
    "protest": Scenario(partial(unrelated, test=proximum.protest)),
    "compare-reseed": Scenario(refit),
    "compare-permuted-columns": Scenario(partial(refit, reseed=False, permute=True)),
    "compare-flipped-labels": Scenario(partial(refit, flipped=0.1), POWER),
    "limit-sequential": Scenario(partial(null_term, terms="~ null + site", by="terms"), None),
    "limit-no-subjects": subjects("~ arm", "arm", None, with_subjects=False),
    "limit-trends-as-strata": Scenario(
        partial(own_trends, sizes=[6, 9, 15], argument="strata"), None
    ),
    "limit-permdisp-plain": Scenario(
        partial(unadjusted_spread, study=on_deep_forest, sizes=UNEQUAL), None
    ),
    "limit-permdisp-full-leaves": spread(on_full_leaves, EQUAL, None),
    "limit-permdisp-tiny": spread(on_points, TINY, None),
    "limit-permdisp-tiny-mean": spread(on_points, TINY, None, centre="mean"),
    "limit-covariate-strata": Scenario(partial(shared_covariate, band=4), None),
    **by_model("limit-outcome-half", None, rows=HALF),
    "limit-outcome-oob": Scenario(out_of_bag_outcome, None),
}


def simulate(scenarios):
    """The p-values of each scenario."""
    pvalues = {name: [] for name in scenarios}
    for number in trange(max(scenario.runs for scenario in scenarios.values()), disable=None):
        run = Run(number)
        for name, scenario in scenarios.items():
            if number < scenario.runs:
                pvalues[name].append(scenario.pvalue(run, run.rng(name)))
    return pvalues


def report(pvalues):
    """Print the table, and return whether every rate met its target."""
    print("| Scenario | Runs | Rejected | Standard error | Withheld | Target |")
    print("|---|--:|--:|--:|--:|---|")
    all_met = True
    for name, found in pvalues.items():
        rate = np.mean(np.array(found) <= LEVEL)  # a withheld p-value, NaN, is no finding
        error = math.sqrt(rate * (1 - rate) / len(found))
        met, verdict = True, "none"
        if SCENARIOS[name].target:
            low, high = SCENARIOS[name].target
            met, verdict = low <= rate <= high, f"{low:.0%} to {high:.0%}"
        if not met:
            verdict += ", **missed**"
        figures = f"{len(found):,} | {rate:.1%} | {error:.1%} | {np.isnan(found).mean():.1%}"
        print(f"| `{name}` | {figures} | {verdict} |")
        all_met &= met
    return all_met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"or their beginnings: {', '.join(SCENARIOS)}")
    parser.add_argument("--runs", type=int, help="for every scenario (default: 1,000 or 2,000)")
    args = parser.parse_args()
    if args.runs is not None and args.runs < 1:
        parser.error(f"--runs must be at least 1, not {args.runs}")
    for start in args.names:
        if not any(name.startswith(start) for name in SCENARIOS):
            parser.error(f"no scenario starts with {start!r}; --help lists them")
    chosen = {
        name: scenario._replace(runs=args.runs or scenario.runs)
        for name, scenario in SCENARIOS.items()
        if name.startswith(tuple(args.names) or "")
    }
    with proximum.config(n_jobs=1, progress=False), threadpool_limits(1):
        return 0 if report(simulate(chosen)) else 1


if __name__ == "__main__":
    sys.exit(main())
