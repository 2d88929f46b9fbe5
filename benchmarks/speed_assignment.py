"""The solver's speed, as ratios to a peer in the same run.

python benchmarks/speed_assignment.py --data DIR
"""

import argparse
from functools import partial

import numpy as np
from common import best_time, load_table, rst_table, split
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sk_dive._geometry.neighbors import NeighborIndex, similarity_graph
from sk_dive.assignment import assign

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
    """Return the rewards of m logistic members, each fitted on 1,000 samples."""
    rng, columns = np.random.default_rng(0), []
    for _ in range(m):
        rows = rng.choice(len(Z), 1000, replace=False)
        member = LogisticRegression(tol=1e-2).fit(Z[rows], y[rows])
        right = (member.predict_proba(Z) * (member.classes_ == y[:, None])).sum(axis=1)
        columns.append(LOSS_CAP + np.log(np.maximum(right, np.exp(-LOSS_CAP))))
    return np.column_stack(columns).clip(0)


@threadpool_limits.wrap(limits=1)
def run(data):
    """Return rows of (work, ours, peer, ratio, target); ratios are ours / peer."""
    Z, _, y, _ = split(*load_table(data, "letter"), seed=0)
    similarity = similarity_graph(Z, NeighborIndex(Z).graph(NEIGHBORS))
    hundred = member_rewards(Z, y.astype(str), 100)
    reward = hundred[:, :10].copy()
    sort = partial(np.argsort, reward, axis=None, kind="stable")
    usual = solver(reward, similarity, WEIGHT)
    usual()  # Compiles.
    many = solver(hundred, similarity, WEIGHT)
    return [
        compare("assign / argsort", usual, sort, "<= 10"),
        compare("assign, weights 0 / argsort", solver(reward, None, 0), sort, "<= 2"),
        compare("assign, 100 / 10 members", many, usual, "<= 20", repeats=3),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    rows = run(parser.parse_args().data)
    print(rst_table(["Work", "Ours", "Peer", "Ratio", "Target"], rows))
