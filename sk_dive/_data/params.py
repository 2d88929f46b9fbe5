"""Parameter checks whose errors give the name, the value and the way out."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sk_dive._data.types import Seed


def is_auto(value: Any) -> bool:
    """Tell whether a parameter, which may be any object, is "auto"."""
    return isinstance(value, str) and value == "auto"


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    *,
    integer: bool = False,
    above: bool = False,
    below: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a finite number in [low, high], or one of the values in ``also``.

    ``above`` and ``below`` exclude the lower and the upper end.
    """
    if (value is None or isinstance(value, str)) and value in also:
        return
    number: Any = value
    if (
        isinstance(value, Integral if integer else Real)
        and not isinstance(value, bool)
        and math.isfinite(number)
        and (number > low if above else number >= low)
        and (number < high if below else number <= high)
    ):
        return
    wanted = f"{'an integer' if integer else 'a number'} {'>' if above else '>='} {low}"
    if high < math.inf:
        wanted += f" and {'<' if below else '<='} {high}"
    wanted += "".join(f", or {other!r}" for other in also)
    raise ValueError(f"{name}={value!r} is not valid; pass {wanted}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require one of a few strings, booleans or None."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is not valid; pass one of {listed}.")


def draw_seed(random_state: Seed) -> int:
    """Turn ``random_state`` into one integer, leaving the global generator alone."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31 - 1))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            f"random_state={random_state!r} is not valid; pass None, an integer in "
            "[0, 2**32) or a numpy.random.RandomState."
        ) from error


def derive_seed(seed: int, *path: int) -> int:
    """Return an independent seed for one use of ``seed``, named by ``path``."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)
