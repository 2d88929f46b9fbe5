"""The ensembles: check the input, run the fit, predict."""
