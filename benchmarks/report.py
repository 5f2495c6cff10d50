"""The time, memory and page size of the command's report.

python benchmarks/report.py [--rows 300000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import joblib
from measure import duration, header, row, run, size
from tables import fitted, table

COMMAND = [sys.executable, "-m", "proximum", "report"]


def measured(name, target, arguments, page):
    """Print one run of the command beside its target."""
    seconds, peak, _ = run([*COMMAND, *arguments, "--out", page])
    row(name, duration(seconds), size(peak), f"{page.stat().st_size / 1e6:.1f} MB", target)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=300_000)
    X, y = table("flights", parser.parse_args().rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        page, old, new = folder / "report.html", folder / "old.joblib", folder / "new.joblib"
        joblib.dump(fitted("lightgbm", X, y, n_trees=200), old)
        joblib.dump(fitted("lightgbm", X.drop(columns="month"), y, n_trees=200), new)
        flights = X.assign(arr_delay=y)
        flights.to_csv(folder / "all.csv", index=False)
        flights[:20_000].to_csv(folder / "some.csv", index=False)
        options = ["--target", "arr_delay", "--model", old, "--against", new]
        for arguments in ["--demo"], [folder / "some.csv", *options]:  # fills Numba's cache
            run([*COMMAND, *arguments])

        header("Report", "Time", "Peak memory", "Page", "Target")
        measured("`--demo`", "10 s", ["--demo"], page)
        name = f"LightGBM, 200 trees, {len(X):,} flights, `--against`"
        measured(name, "60 s, 3 GB, 10 MB", [folder / "all.csv", *options], page)


if __name__ == "__main__":
    main()
