"""Many models behind one interface: train on these rows, answer for those."""
