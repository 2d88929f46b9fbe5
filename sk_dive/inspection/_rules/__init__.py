"""Short rules, in the columns of X, that describe where each member answers."""
