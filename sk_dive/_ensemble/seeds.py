"""The uses of an ensemble's seed, each of which derives its own from it."""

MEMBERS, EMBEDDING, AGGREGATOR, SUBSETS, FOLDS, VALIDATION, REPLAY = range(7)
