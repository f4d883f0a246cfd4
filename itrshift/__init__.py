"""Treatment rules learned in one population, for another."""
