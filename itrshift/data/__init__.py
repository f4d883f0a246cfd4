"""Input: files, tables and labels, encoded once as a study."""
