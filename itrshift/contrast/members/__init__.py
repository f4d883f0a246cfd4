"""The members of the stacked contrast, and how they are blended. Arrays only."""
