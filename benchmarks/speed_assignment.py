"""The solver's speed, as ratios to a peer in the same run.

    python benchmarks/speed_assignment.py --data DIR [--million]

The comparison with apricot needs ``pip install --no-deps apricot-select``.
"""

import argparse
from functools import partial
from importlib.util import find_spec

import numpy as np
from common import best_time, load_table, rst_table, split
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sk_dive._geometry.neighbors import NeighborIndex, similarity_graph
from sk_dive.assignment import assign, objective

K, NEIGHBORS, LOSS_CAP = 3, 16, 7
WEIGHT = K / NEIGHBORS  # makes the three terms of the objective alike in size


def solver(reward, similarity, weight):
    n, m = reward.shape
    terms = {"similarity": similarity, "intra": weight, "inter": weight / (m - 1)}
    return partial(assign, reward, K, K * n // m, **terms)


def compare(work, ours, peer, target, repeats=5):
    """Time the two in turns, so that a busy moment slows both."""
    times = [[best_time(ours, 1), best_time(peer, 1)] for _ in range(repeats)]
    a, b = np.median(times, axis=0)
    return work, f"{1000 * a:.0f} ms", f"{1000 * b:.0f} ms", f"{a / b:.3g}", target


def member_rewards(Z, y, m):
    """Give the rewards of m logistic members, each fitted on 1,000 samples."""
    rng, columns = np.random.default_rng(0), []
    for _ in range(m):
        rows = rng.choice(len(Z), 1000, replace=False)
        member = LogisticRegression(tol=1e-2).fit(Z[rows], y[rows])
        right = (member.predict_proba(Z) * (member.classes_ == y[:, None])).sum(axis=1)
        columns.append(LOSS_CAP + np.log(np.maximum(right, np.exp(-LOSS_CAP))))
    return np.column_stack(columns).clip(0)


def against_apricot(similarity, size=1500):
    from apricot import FacilityLocationSelection

    no_reward = np.zeros((similarity.shape[0], 1))
    terms = {"similarity": similarity, "intra": 1}
    ours = partial(assign, no_reward, 1, size, **terms)
    selection = FacilityLocationSelection(size, metric="precomputed", optimizer="lazy")
    peer = partial(selection.fit, sparse.csr_matrix(similarity))
    held = np.zeros(no_reward.shape, dtype=bool)
    held[peer().ranking] = True
    values = [objective(A, no_reward, **terms) for A in (ours(), held)]
    work = "facility location / apricot (values {:.0f}, {:.0f})".format(*values)
    row = compare(work, ours, peer, "", repeats=1)
    # apricot compiles in every fit, which a fit for a single sample shows.
    selection.n_samples = 1
    one = partial(assign, no_reward, 1, 1, **terms)
    return [row, compare("the same, choosing one sample", one, peer, "", repeats=1)]


def growth(sizes=(100_000, 1_000_000)):
    rng, solvers = np.random.default_rng(0), []
    for n in sizes:
        Z = rng.normal(size=(n, 3))
        similarity = similarity_graph(Z, KDTree(Z).query(Z, NEIGHBORS))
        solvers.append(solver(LOSS_CAP * rng.random((n, 10)), similarity, WEIGHT))
    assign([[1]], 1, 1)  # Compiles.
    work = f"assign, {sizes[1]:,} / {sizes[0]:,} samples"
    return compare(work, *solvers[::-1], "", repeats=1)


@threadpool_limits.wrap(limits=1)
def run(data):
    """Give rows of (work, ours, peer, ratio, target); ratios are ours / peer."""
    Z, _, y, _ = split(*load_table(data, "letter"), seed=0)
    similarity = similarity_graph(Z, NeighborIndex(Z).graph(NEIGHBORS))
    hundred = member_rewards(Z, y.astype(str), 100)
    reward = hundred[:, :10].copy()
    sort = partial(np.argsort, reward, axis=None, kind="stable")
    usual = solver(reward, similarity, WEIGHT)
    usual()  # Compiles.
    heavy = solver(reward, similarity, 100 * WEIGHT)
    many = solver(hundred, similarity, WEIGHT)
    rows = [
        compare("assign / argsort", usual, sort, "<= 10"),
        compare("assign, weights x 100 / argsort", heavy, sort, "<= 10"),
        compare("assign, weights 0 / argsort", solver(reward, None, 0), sort, "<= 2"),
        compare("assign, 100 / 10 members", many, usual, "<= 20", repeats=3),
    ]
    if find_spec("apricot"):
        rows += against_apricot(similarity)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--million", action="store_true", help="add a minute's test")
    arguments = parser.parse_args()
    rows = run(arguments.data)
    if arguments.million:
        with threadpool_limits(1):
            rows.append(growth())
    print(rst_table(["Work", "Ours", "Peer", "Ratio", "Target"], rows))
