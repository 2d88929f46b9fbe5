"""Input as users hold it: checks, row access and the learning task."""
