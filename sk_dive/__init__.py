"""Ensembles of complementary experts, compatible with scikit-learn."""

__version__ = "0.1.0"
