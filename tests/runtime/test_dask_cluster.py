"""The same results on a real cluster of two worker processes."""

import gc
import os
import signal
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from form_cases import fitted
from numpy.testing import assert_array_equal

import proximum
from proximum import runtime
from proximum.engines import flat_trees
from proximum.forms.leaves import Leaves
from proximum.pairs import leaf_search
from proximum.runtime import cluster, shipping

N = 600


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def trips(monkeypatch):
    """The number of items in each Dask task that came back."""
    sizes, learn = [], cluster.Job.learn

    def noted(job, n_items, *costs):
        sizes.append(n_items)
        learn(job, n_items, *costs)

    monkeypatch.setattr(cluster.Job, "learn", noted)
    return sizes


def build(kind="inbag", seed=0):
    model, X, _, _ = fitted(N, 100, seed)
    return proximum.as_proximity(model, X, kind=kind)


def null_of(result):
    return np.asarray(result.null_distribution)


def mantel(a, b, **options):
    return null_of(proximum.mantel_test(a, b, **{"n_perm": 130, "rng": 0} | options))


def comparison(a, b):
    found = proximum.compare(a, b, rng=0)
    return np.r_[found.correlation, found.adjusted_correlation, found.pvalue, found.drift]


def permanova(prox):
    found = proximum.permanova(prox, "~ a + c", fitted(N, 100)[1], n_perm=130, rng=0)
    return np.r_[found.table.to_numpy().ravel(), *(found.null_distribution[t] for t in "ac")]


CALLS = {
    "to_numpy": lambda a, b: build("oob").to_numpy(),
    "to_sparse": lambda a, b: build("gap").to_sparse().toarray(),
    "symmetrize": lambda a, b: proximum.symmetrize(build("gap")).block(slice(None)),
    "cross": lambda a, b: a.cross(fitted(N, 100)[1]).toarray(),
    "summary": lambda a, b: proximum.summary(a).quantiles,
    "as_dissimilarity": lambda a, b: proximum.as_dissimilarity(build("kerf")),
    "embedding": lambda a, b: proximum.embedding(a, transform="linear").coordinates,
    "nystrom": lambda a, b: proximum.cka(proximum.nystrom(a, landmarks=300, rng=0), b),
    "mantel": mantel,
    "spearman": lambda a, b: mantel(a, b, method="spearman"),
    "partial": lambda a, b: mantel(a, b, given=build("oob")),
    "permanova": lambda a, b: permanova(a),
    "protest": lambda a, b: null_of(proximum.protest(a, b, n_perm=130, rng=0)),
    "cka": lambda a, b: proximum.cka(a, b),
    "compare": comparison,
    "stability": lambda a, b: proximum.stability([a, b, a]).values,
    "n_trees_required": lambda a, b: proximum.n_trees_required(a, method="blocks").path,
    "neighbors": lambda a, b: proximum.neighbors(a),
    "outliers": lambda a, b: proximum.outliers(a),
    "communities": lambda a, b: proximum.communities(a, rng=0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results_equal_those_of_one_machine(call, client, trips):
    with proximum.config(client=client):
        found = call(build(), build(seed=1))
    assert trips
    assert_array_equal(found, call(build(), build(seed=1)))


def test_leaves_are_found_on_the_workers(client, trips, monkeypatch, tmp_path):
    model, X, _, _ = fitted(N, 100)
    expected = build().to_numpy()
    monkeypatch.setattr(flat_trees, "_WALKS_PER_TASK", 10_000)
    with proximum.config(client=client):
        whole = build()
        assert sum(trips) == 7
        table = dd.from_pandas(X, npartitions=5, sort=False)
        streamed = proximum.proximity_stream(model, table, path=tmp_path / "file")
        assert sum(trips) == 7 + 5
    assert streamed.index.tolist() == X.index.tolist()
    assert_array_equal(whole.to_numpy(), expected)
    assert_array_equal(streamed.to_numpy(), expected)


def test_leaves_are_sent_once_for_all_calls_and_released_with_the_proximity(
    client, monkeypatch, take
):
    sent, reduce = Counter(), Leaves.__reduce_ex__

    def count_and_pickle(leaves, protocol):
        sent[id(leaves)] += 1
        return reduce(leaves, protocol)

    monkeypatch.setattr(Leaves, "__reduce_ex__", count_and_pickle)
    take("inner products tree by tree")
    a, b = build(), build(seed=1)
    with proximum.config(client=client):
        a.to_numpy(), mantel(a, b), permanova(a), proximum.cka(a, b), proximum.neighbors(b)
    assert sent == {id(a._form.reference): 1, id(b._form.reference): 1}
    key = id(a._form.reference), client.id
    assert key in shipping._sent
    del a
    gc.collect()
    assert key not in shipping._sent


def test_the_routes_for_wide_leaves_run_on_the_cluster(client, take, monkeypatch):
    take("an index of leaves", "neighbours by search", "sums of squares tree by tree")
    monkeypatch.setattr(leaf_search, "_NANOSECONDS_PER_TASK", 1e6)
    prox = build()
    with proximum.config(client=client):
        found = proximum.neighbors(prox), proximum.outliers(prox)
    assert found[0].equals(proximum.neighbors(prox))
    assert found[1].equals(proximum.outliers(prox))


def test_short_tasks_travel_in_batches(client, trips):
    with proximum.config(client=client):
        assert list(runtime.each(pow, (2,), range(2000), "")) == [2**k for k in range(2000)]
    assert len(trips) < 100


def test_large_items_bypass_the_scheduler_and_limit_their_batch(client, trips, monkeypatch):
    monkeypatch.setattr(cluster, "_BATCH_BYTES", 2**24)
    with proximum.config(client=client):  # Dask would warn of a task of over 10 MB
        assert list(runtime.each(len, (), [bytes(11 * 10**6)] * 8, "")) == [11 * 10**6] * 8
    assert trips == [1] * 8


def test_errors_and_the_budget_cross_the_wire(client):
    with proximum.config(client=client, memory=5), pytest.raises(MemoryError, match="of 5 B"):
        list(runtime.each(runtime.require_memory, (6, "This"), ["Do less"] * 2, ""))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs signals")
@pytest.mark.parametrize("n_killed", [1, 2], ids=["one", "both, and all their data"])
def test_workers_may_die_in_the_middle_of_a_test(client, monkeypatch, n_killed):
    a, b = build(), build(seed=1)
    client.wait_for_workers(2, timeout=120)
    doomed, learn = list(client.run(os.getpid).values())[:n_killed], cluster.Job.learn

    def kill_once_permuting(job, *costs):
        while doomed and "Relabellings" in repr(job.call.function.args):
            os.kill(doomed.pop(), signal.SIGKILL)
        learn(job, *costs)

    monkeypatch.setattr(cluster.Job, "learn", kill_once_permuting)
    with proximum.config(client=client):
        found = mantel(a, b, n_perm=1500)
    assert not doomed
    assert_array_equal(found, mantel(a, b, n_perm=1500))
