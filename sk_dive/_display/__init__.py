"""What a fitted ensemble shows in a notebook."""
