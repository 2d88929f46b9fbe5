"""Fits on a real cluster of processes on the loopback address."""

import os
import threading

import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from sk_dive import BaggingEnsembleClassifier
from sk_dive._data.training_set import TrainingSet
from tests.members.zoo import Mortal, NaNAnswers, SpyTree, sgd, small

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def on_cluster(client, work):
    """Give what ``work`` returns or raises, and fail if it hangs."""
    outcome = []

    def run():
        try:
            with parallel_config(
                backend="dask", client=client, wait_for_workers_timeout=60
            ):
                outcome.append(work())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(300)
    assert outcome, "the fit hangs"
    return outcome[0]


@pytest.mark.slow
def test_members_train_on_the_workers_and_x_is_sent_once(client, table, monkeypatch):
    X, y = table
    sent = []

    def count(data):
        sent.append(len(data))
        return vars(data)

    monkeypatch.setattr(TrainingSet, "__getstate__", count, raising=False)
    members = [SpyTree(max_features=2), sgd()]
    model = on_cluster(client, lambda: small(members, n_stages=3).fit(X, y))
    assert sent == [160, 160, 160, 240]  # once for each fold, and for the final fit
    assert model.estimators_[0].pid_ in client.run(os.getpid).values()
    assert_array_equal(
        model.predict_proba(X), small(members, n_stages=3).fit(X, y).predict_proba(X)
    )


def test_under_a_bound_the_workers_never_get_all_of_x(client, table, monkeypatch):
    sent = []

    def count(data):
        sent.append(len(data))
        return vars(data)

    def fit():
        model = small(n_estimators="auto", samples_per_estimator=20, cv=2)
        return model.fit(*table).predict_proba(table[0])

    expected = fit()
    monkeypatch.setattr(TrainingSet, "__getstate__", count, raising=False)
    assert_array_equal(on_cluster(client, fit), expected)
    assert 20 < max(sent) < 120


def test_a_failing_member_is_named(client, table):
    error = on_cluster(
        client, lambda: small([sgd(), NaNAnswers()], n_estimators=2).fit(*table)
    )
    assert "stage 0, member 1 (NaNAnswers)" in str(error)


def test_fits_inside_the_workers_do_not_wait_for_each_other(client, table):
    model = small(kind=BaggingEnsembleClassifier)
    scores = on_cluster(client, lambda: cross_val_score(model, *table, cv=3, n_jobs=2))
    assert_array_equal(scores, cross_val_score(model, *table, cv=3))


def test_a_fit_outlives_a_worker(client, table, tmp_path):
    died = tmp_path / "died"
    model = on_cluster(client, lambda: small(Mortal(os.getpid(), died)).fit(*table))
    assert died.exists()
    expected = small(Mortal()).fit(*table).predict_proba(table[0])
    assert_array_equal(model.predict_proba(table[0]), expected)


@pytest.mark.slow
def test_a_member_that_kills_every_worker_ends_in_an_error(client, table):
    error = on_cluster(client, lambda: small(Mortal(os.getpid())).fit(*table))
    assert isinstance(error, RuntimeError)
    assert "lost its workers" in str(error)
