"""From outcomes to scores: propensities, missing outcomes, censoring and the shift."""
