"""Test and measure the library on one GPU in under ten minutes, and write a report.

    python benchmarks/gpu.py --data DIR --out build/gpu

It runs the device tests, times the stack against skorch, and makes the paper's table at
the largest size that the remaining time allows. ``--device pretend`` rehearses all that
at a tiny size with no GPU, and its figures mean nothing.
"""

import argparse
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, replace
from pathlib import Path

import paper
import torch
from common import best_time, rst_table, use_device
from sklearn.base import clone
from torch import nn

from sk_dive import RandInitEnsembleClassifier

ROOT = Path(__file__).resolve().parents[1]
#: The paper's sizes that are tried, from the least work to the most.
LADDER = ["small", "medium", "large", "long", "full"]
#: The most that the tests, and then the timings, may take of the time that is left.
SHARE = 0.3


@dataclass(frozen=True)
class Part:
    """A section of the report. Each runs as a process, which can be stopped on time."""

    title: str
    outcome: str
    output: str
    seconds: float

    def __str__(self):
        output = textwrap.indent(self.output.strip() or "(no output)", "   ")
        return (
            f"{self.title}\n{'-' * len(self.title)}\n\n"
            f"It {self.outcome} after {self.seconds:.0f} s::\n\n{output}\n"
        )


def run_part(title, arguments, limit):
    print(f"{title}, for at most {limit:.0f} s", flush=True)
    start = time.monotonic()
    try:
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=max(limit, 0),
        )
        outcome = "failed" if result.returncode else "finished"
    except subprocess.TimeoutExpired as stopped:
        result, outcome = stopped, "ran out of time"
    output = (result.stdout or b"").decode(errors="replace")
    return Part(title, outcome, output, time.monotonic() - start)


def work(name):
    """Count a member's batches in training, and in the passes that measure losses."""
    size = paper.SIZES[name]
    cycles = size.n_stages * size.cycles_per_stage
    return size.n_train * (size.epochs / size.batch_size + cycles / 256)


def climb(ladder, run_size, seconds_left):
    """Run the first size, and then always the largest that should end in time."""
    name = ladder[0]
    while name:
        part = run_size(name)
        yield part
        if part.outcome != "finished":
            return
        most = work(name) * seconds_left() / part.seconds
        fitting = [other for other in ladder if work(name) < work(other) <= most]
        name = fitting[-1] if fitting else None


class Perceptron(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))


def time_nets(folder, size):
    """Print the time of ten nets: stacked, and fitted by skorch one by one."""
    X, y, *_ = paper.load(folder, size, seed=0)
    y = y.astype("int64")
    lenet = paper.make_net(size).set_params(iterator_train__shuffle=True)
    params = {k: v for k, v in lenet.get_params(False).items() if "module" not in k}

    def seconds(fit):
        fit(slice(2 * size.batch_size))  # A first call loads and tunes the kernels.
        # Both fits end by reading a result, which waits for the device.
        return best_time(lambda: fit(slice(None)), 1, time.perf_counter)

    def row(name, net):
        stack = RandInitEnsembleClassifier(net, 10, n_stages=1, engine="stacked")
        ours = seconds(lambda rows: stack.fit(X[rows], y[rows]))
        peer = seconds(
            lambda rows: [clone(net).fit(X[rows], y[rows]) for _ in range(10)]
        )
        steps = sum(stack.history_["steps"])
        return name, steps, f"{ours:.3g} s", f"{peer:.3g} s", f"{peer / ours:.1f}"

    rows = [row("Perceptrons", type(lenet)(Perceptron, **params)), row("LeNets", lenet)]
    print(rst_table(["Ten nets", "Steps", "Stacked", "skorch", "Ratio"], rows))


def make_report(args):
    """Run the parts, rewriting the report after each, and tell whether all is well."""
    deadline, rehearsal = time.monotonic() + 60 * args.minutes, args.device == "pretend"
    shared = ["--data", args.data.resolve(), "--device", args.device]
    path = args.out / "report.rst"

    def left():
        return deadline - time.monotonic()

    def table(name):
        own = ["--size", name, "--out", args.out.resolve()]
        title = f"The paper's table at size {name}"
        return run_part(title, [paper.__file__, *shared, *own], left())

    def parts():
        plugin = ["-p", "tests.devices.pretend"] * rehearsal
        tests = ["-m", "pytest", "-q", "-rs", *plugin, "tests/devices/test_devices.py"]
        yield run_part("The device tests", tests, SHARE * left())
        timing = [Path(__file__).resolve(), *shared, "--only-timing"]
        yield run_part("The stack against skorch", timing, SHARE * left())
        yield from climb(["toy"] if rehearsal else LADDER, table, left)

    device = "the pretend device" if rehearsal else torch.cuda.get_device_name()
    title = f"Report on {device}, with torch {torch.__version__}"
    sections, outcomes = [f"{title}\n{'=' * len(title)}\n"], []
    if rehearsal:
        sections.append("This is a rehearsal on the CPU. Its figures mean nothing.\n")
    args.out.mkdir(parents=True, exist_ok=True)
    for part in parts():
        sections.append(str(part))
        outcomes.append(part.outcome)
        path.write_text("\n".join(sections), "utf-8")
        print(part, flush=True)
    print(f"The report is in {path}.")
    # A size beyond the first may prove too long, which is no fault.
    return set(outcomes[:3]) == {"finished"} and "failed" not in outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default="data", help="has fashion-mnist/")
    parser.add_argument("--out", type=Path, default="build/gpu")
    parser.add_argument("--device", choices=["cuda", "pretend"], default="cuda")
    parser.add_argument("--minutes", type=float, default=9, help="the limit in all")
    parser.add_argument("--only-timing", action="store_true", help="print the timings")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit(
            f"There is no GPU that torch {torch.__version__} can use, so nothing was "
            "run. To rehearse without one, run: make gpu DEVICE=pretend DATA=DIR"
        )
    if not (args.data / "fashion-mnist").is_dir():
        sys.exit(
            f"{args.data} has no folder fashion-mnist; pass DATA=DIR to make, where "
            "DIR/fashion-mnist holds the four *-ubyte.gz files."
        )
    if args.only_timing:
        size = paper.SIZES["toy" if args.device == "pretend" else "medium"]
        time_nets(args.data, replace(size, epochs=1, device=use_device(args.device)))
    elif not make_report(args):
        sys.exit("A part failed or ran out of time; see the report.")


if __name__ == "__main__":
    main()
