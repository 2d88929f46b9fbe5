"""Reports and plots that show what an ensemble does, and whether it helps."""

from sk_dive.inspection._compare import compare
from sk_dive.inspection._oracle import oracle_score

__all__ = ["compare", "oracle_score"]
