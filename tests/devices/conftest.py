# Searching it for doctests would import it, and change torch for every other test.
collect_ignore = ["pretend.py"]
