"""The ensembles: check the input, run a schedule, delegate."""
