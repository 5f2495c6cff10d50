"""How often `shift` and two usual tests reject at 5%, with and without a change.

Usage: python benchmarks/shift_power.py [RUNS]. The status is 1 if a target is missed.
"""

import sys

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from measure import header, row
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.ensemble import RandomForestRegressor

import proximum

N_ROWS, N_COLUMNS, N_PERM = 500, 20, 199
# The least power that is asked of the forest, with its training rows as the known ones.
POWER = {"one mean by 0.25 sd": 0.69, "a correlation of 0.4": 0.84}


def new_rows(change, rng):
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    if change == "one mean by 0.25 sd":
        X[:, 0] += 0.25
    elif change == "a correlation of 0.4":
        X[:, 1] = 0.4 * X[:, 0] + np.sqrt(1 - 0.4**2) * X[:, 1]
    return X


def kolmogorov_smirnov(known, new):
    """Return Bonferroni's p-value over the columns."""
    return N_COLUMNS * stats.ks_2samp(known, new, method="asymp").pvalue.min()


def gaussian_mmd(known, new, rng):
    """Return the permutation p-value, with the median distance as the bandwidth."""
    squares = pdist(np.concatenate([known, new]), "sqeuclidean")
    kernel = squareform(np.exp(-squares / np.median(squares)).astype(np.float32))
    signs = np.repeat(np.float32([1, -1]), N_ROWS)
    signs = np.array([signs, *(rng.permutation(signs) for _ in range(N_PERM))])
    statistics = ((signs @ kernel) * signs).sum(axis=1)
    return np.mean(statistics >= statistics[0])


def one_run(seed):
    rng = np.random.default_rng(seed)
    X, held_out = new_rows("none", rng), new_rows("none", rng)
    y = X[:, 0] + X[:, 1] + X[:, 0] * X[:, 2] + X[:, 3] / 2 + rng.normal(size=N_ROWS)
    models = {
        "forest": RandomForestRegressor(40, max_features=0.5, random_state=seed).fit(X, y),
        "lightgbm": LGBMRegressor(random_state=seed, n_jobs=1, verbose=-1).fit(X, y),
    }
    cases = [("none", "held out"), ("none", "training"), *((c, "training") for c in POWER)]
    found = []
    for change, which in cases:
        known, new = X if which == "training" else held_out, new_rows(change, rng)
        outcome = {"change": change, "known": which}
        for name, model in models.items():
            with proximum.config(n_jobs=1):
                moved = proximum.shift(
                    proximum.as_proximity(model, known), new, n_perm=N_PERM, rng=rng
                )
            outcome[name] = moved.pvalue <= 0.05
            if outcome[name] and change == "one mean by 0.25 sd":
                outcome[f"{name} names it"] = moved.columns.index[0] == 0
        outcome["KS"] = kolmogorov_smirnov(known, new) <= 0.05
        outcome["MMD"] = gaussian_mmd(known, new, rng) <= 0.05
        found.append(outcome)
    return found


def main(n_runs):
    runs = joblib.Parallel(n_jobs=-1)(map(joblib.delayed(one_run), range(n_runs)))
    outcomes = pd.DataFrame([case for run in runs for case in run]).set_index(["change", "known"])
    rates = outcomes.astype(float).groupby(level=[0, 1], sort=False).mean()
    header("Change", "Known rows", *rates.columns)
    is_met = True
    for (change, known), rate in rates.iterrows():
        row(change, known, *("" if np.isnan(share) else f"{share:.1%}" for share in rate))
        if change == "none":
            is_met &= max(rate["forest"], rate["lightgbm"]) <= 0.07
        else:
            is_met &= rate["forest"] >= max(POWER[change], rate["KS"], rate["MMD"])
    return is_met


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 1000))
