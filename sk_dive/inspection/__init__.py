"""Reports and plots that show what an ensemble does, and whether it helps."""

from sk_dive._data.saving import publish
from sk_dive.inspection._compare import compare
from sk_dive.inspection._diversity import pairwise_diversity
from sk_dive.inspection._oracle import oracle_score
from sk_dive.inspection._plot.curriculum import CurriculumDisplay
from sk_dive.inspection._plot.dendrogram import DendrogramDisplay
from sk_dive.inspection._plot.expertise import ExpertiseDisplay
from sk_dive.inspection._plot.territory import TerritoryDisplay
from sk_dive.inspection._prune import prune
from sk_dive.inspection._reports import explain, member_report
from sk_dive.inspection._rules.territories import territory_rules
from sk_dive.inspection._uncertainty import uncertainty
from sk_dive.inspection._variance import bias_variance, majority_vote_accuracy

__all__ = [
    "CurriculumDisplay",
    "DendrogramDisplay",
    "ExpertiseDisplay",
    "TerritoryDisplay",
    "bias_variance",
    "compare",
    "explain",
    "majority_vote_accuracy",
    "member_report",
    "oracle_score",
    "pairwise_diversity",
    "prune",
    "territory_rules",
    "uncertainty",
]

publish(__name__)
