"""Cross-fitted estimates of what a rule is worth in the target, and whether to trust them."""
