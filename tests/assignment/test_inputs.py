import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import sk_dive
from sk_dive.assignment import assign, objective
from sk_dive.assignment._greedy import _fill_covers, _run

RNG = np.random.default_rng(0)
REWARD = RNG.integers(4, size=(12, 3)).astype(float)
SIMILARITY = RNG.integers(3, size=(12, 12)).astype(float)


def solve(reward=REWARD, similarity=SIMILARITY):
    terms = {"similarity": similarity, "intra": 0.5, "inter": 1}
    held = assign(reward, 2, 5, **terms)
    return held.tolist(), objective(held, reward, **terms)


def with_repeated_entries(dense):
    graph = sparse.csr_array(dense / 2)
    parts = graph.data.repeat(2), graph.indices.repeat(2), 2 * graph.indptr
    return sparse.csr_array(parts, shape=dense.shape)


def with_wide_indices(dense):
    graph = sparse.csr_array(dense)
    graph.indices, graph.indptr = graph.indices.astype("i8"), graph.indptr.astype("i8")
    return graph


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(object),
        lambda a: a.repeat(2, axis=1)[:, ::2],
    ],
)
def test_any_dense_layout_gives_the_same_answer(form):
    assert solve(form(REWARD), form(SIMILARITY)) == solve()


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda a: sparse.csr_array(a.astype(int)),
        with_repeated_entries,
        with_wide_indices,
    ],
)
def test_any_sparse_format_gives_the_dense_answer_and_is_left_alone(form):
    similarity = form(SIMILARITY)
    before = similarity.nnz, similarity.dtype
    assert solve(similarity=similarity) == solve()
    assert (similarity.nnz, similarity.dtype) == before
    assert_array_equal(similarity.toarray(), SIMILARITY)


def test_read_only_memory_maps_work_without_compiling_again(tmp_path):
    def mapped(name, array):
        np.save(tmp_path / name, array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    graph = sparse.csr_array(SIMILARITY)
    for name in ("data", "indices", "indptr"):
        setattr(graph, name, mapped(name, getattr(graph, name)))
    assert solve(mapped("reward", REWARD), graph) == solve()
    for loop in _run, _fill_covers:
        assert loop.versions.cache_info().currsize == 1


@pytest.mark.parametrize(
    ("shape", "k", "p"),
    [((0, 3), 1, 1), ((3, 0), 1, 1), ((3, 2), 0, 1), ((3, 2), 1, 0)],
)
def test_no_room_gives_an_empty_assignment_of_value_zero(shape, k, p):
    terms = {"similarity": np.eye(shape[0]), "intra": 1, "inter": 1}
    held = assign(np.ones(shape), k, p, **terms)
    assert_array_equal(held, np.zeros(shape, dtype=bool), strict=True)
    assert objective(held, np.ones(shape), **terms) == 0


def test_limits_beyond_the_shape_give_every_pair():
    assert assign(REWARD, 10**30, 10**30).all()


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**900])
def test_the_unit_of_the_objective_does_not_matter(scale):
    assert solve(REWARD * scale, SIMILARITY * scale)[0] == solve()[0]


def out_of_range():
    graph = sparse.csr_array(SIMILARITY)
    graph.indices[0] = 99
    return graph


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": REWARD - 1}, "reward holds -1.0"),
        ({"reward": REWARD * np.nan}, "reward holds nan"),
        ({"reward": REWARD + np.inf}, "reward holds inf"),
        ({"reward": REWARD[0]}, r"reward has shape \(3,\)"),
        ({"reward": [["a"]]}, "reward is not valid"),
        ({"reward": [[1], [1, 2]]}, "reward is not valid"),
        ({"reward": REWARD * 1j}, "reward is not valid"),
        ({"reward": sparse.csr_array(-REWARD)}, "reward holds -3.0"),
        ({"reward": out_of_range()}, "reward is not a valid sparse"),
        ({"k": -1}, "k=-1"),
        ({"p": 2.5}, "p=2.5"),
        ({"intra": -1}, "intra=-1"),
        ({"inter": np.nan}, "inter=nan"),
        ({"intra": 1e308}, "overflows"),
        ({"similarity": None}, "need a similarity"),
        ({"similarity": np.eye(5)}, r"similarity has shape \(5, 5\)"),
        ({"similarity": -SIMILARITY}, "similarity holds -2.0"),
        ({"similarity": sparse.eye_array(12) * np.nan}, "similarity holds nan"),
        ({"similarity": out_of_range()}, "similarity is not a valid sparse"),
        ({"random_state": "x"}, "random_state='x'"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    good = {"reward": REWARD, "k": 1, "p": 3, "similarity": SIMILARITY, "intra": 1}
    with pytest.raises(ValueError, match=message):
        assign(**good | change)


@pytest.mark.parametrize(
    ("held", "message"),
    [(np.ones(3), r"has shape \(3,\)"), (np.full((12, 3), 2), "assignment holds 2")],
)
def test_a_bad_assignment_is_named(held, message):
    with pytest.raises(ValueError, match=message):
        objective(held, REWARD)


def test_the_global_generator_is_left_alone():
    before = np.random.get_state()  # noqa: NPY002
    assign(REWARD, 1, 3, random_state=None)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


LOOP = """
import numpy as np
from sk_dive.assignment._compile import compiled

@compiled
def total(values):
    return values[0] + values[1]

assert total(np.ones(2)) == 2
"""


@pytest.mark.slow
def test_a_compiled_loop_is_kept_on_disk_and_a_damaged_copy_is_replaced(tmp_path):
    script, cache = tmp_path / "loop.py", tmp_path / "cache"
    script.write_text(LOOP)
    root = str(Path(sk_dive.__file__).parents[1])
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": root}
    subprocess.run([sys.executable, script], env=env, check=True)
    for pattern in "*.nbc", "*.nbi":
        [kept] = cache.rglob(pattern)
        kept.write_bytes(b"damaged")
        subprocess.run([sys.executable, script], env=env, check=True)
        assert kept.read_bytes() != b"damaged"


@pytest.mark.slow
def test_the_solver_gives_the_same_with_numba_switched_off():
    code = "from tests.assignment.test_inputs import solve; print(solve()[0])"
    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert printed.strip() == str(solve()[0])


SCRIPT = """
import sys
from sk_dive.assignment import assign

assert "numba" not in sys.modules
assert assign([[1, 2]], 1, 1).tolist() == [[False, True]]

import numba

try:
    sys.exit(f"started {numba.threading_layer()} threads")
except ValueError:
    assert not {"faiss", "torch"} & set(sys.modules)
"""


@pytest.mark.slow
def test_numba_loads_late_starts_no_threads_and_needs_no_cache_folder(tmp_path):
    # A file in a folder's place stops even root from writing there.
    package = tmp_path / "sk_dive"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(sk_dive.__file__).parent, package, ignore=ignore)
    blocked = package / "assignment" / "__pycache__"
    blocked.touch()
    homes = ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    env = os.environ | dict.fromkeys(homes, str(blocked))
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
