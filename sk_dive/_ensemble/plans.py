"""Which recipes a fit tries: afresh, or going on from fitted members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from sk_dive._data.params import is_auto
from sk_dive._ensemble import recipes
from sk_dive._ensemble.recipes import N_MEMBERS, Phase, Recipe
from sk_dive._ensemble.train import Context
from sk_dive._members.trainer import Span


@dataclass(frozen=True, eq=False)
class Plan:
    """The ``first`` recipes are validated apart, and blended if there are several.

    The ``specialists`` of one entry of the list then challenge them. If nothing can be
    validated, the ``whole`` recipe runs.
    """

    whole: Recipe
    first: Sequence[Recipe]
    specialists: Mapping[int, Recipe] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Recipe) -> "Plan":
        return cls(recipe, [recipe])

    @property
    def has_choice(self) -> bool:
        return bool(self.specialists or self.first[0].open_ended)

    def ending_after_any_stage(self) -> "Plan":
        return Plan(
            self.whole,
            [recipe.ending_after_any_stage() for recipe in self.first],
            {e: own.ending_after_any_stage() for e, own in self.specialists.items()},
        )

    def going_on(self, *, stopped: bool) -> "Plan":
        """Let fitted members that validation may stop take no step at all.

        Members that it has ``stopped`` before take none unless it can judge them again.
        """
        [recipe] = self.first
        if not recipe.open_ended:
            return self
        rest = Phase(
            0, (Span(stop=Fraction(0)),), recipe.phases[0].assigns, may_end=True
        )
        whole = replace(recipe, phases=(rest,)) if stopped else self.whole
        return Plan(whole, [replace(recipe, phases=(rest, *recipe.phases))])


def diverse(params: Mapping[str, Any], context: Context, n_members: int) -> Plan:
    """Run the user's curriculum, or else let specialists challenge generalists."""
    places, bounded = range(n_members), bool(context.bound)
    if not recipes.is_free(params, context.entries):
        members = context.templates(places)
        return Plan.of(recipes.curriculum(params, places, members, bounded=bounded))

    def generalists(places: Sequence[int], entry: str | None = None) -> Recipe:
        init = "subsets" if bounded else "bootstrap"
        recipe = recipes.plain(places, init, 1.0, params["n_stages"])
        recipe = recipes.stopping(recipe, context.templates(places), context.n_samples)
        return replace(recipe, entry=entry)

    def specialists(places: Sequence[int], entry: str | None = None) -> Recipe:
        members = context.templates(places)
        recipe = recipes.specialists(
            params, places, members, context.n_samples, bounded=bounded
        )
        return replace(recipe, entry=entry)

    if bounded:  # Only specialists cover a table that is far larger than the bound.
        some = places[: max(N_MEMBERS, len(context.entries))]
        return Plan(specialists(places), [generalists(some)], {0: specialists(places)})
    whole = recipes.plain(places, "bootstrap", 1.0, params["n_stages"])
    n_entries = len(context.entries)
    if n_entries == 1 or not is_auto(params["aggregator"]):
        return Plan(whole, [generalists(places)], {0: specialists(places)})
    more = range(N_MEMBERS * n_entries) if is_auto(params["n_estimators"]) else places
    names = list(enumerate(context.names))
    return Plan(
        whole,
        [generalists(places[entry::n_entries], name) for entry, name in names],
        {entry: specialists(more[entry::n_entries], name) for entry, name in names},
    )


def diverse_going_on(
    params: Mapping[str, Any],
    context: Context,
    n_members: int,
    *,
    specialists: bool,
) -> Plan:
    """Keep fitted members the generalists or specialists that they are, if free to."""
    free = recipes.is_free(params, context.entries)
    places = list(context.warm) if free else range(n_members)
    members = context.templates(places)
    if free and not specialists:
        whole = recipes.plain(places, "bootstrap", 1.0, params["n_stages"])
        return Plan(whole, [recipes.stopping(whole, members, context.n_samples)])
    whole = recipes.curriculum(params, places, members, opens=False)
    return Plan(whole, [whole.ending_after_any_stage() if free else whole])
