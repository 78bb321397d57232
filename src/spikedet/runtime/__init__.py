"""Running a model on data: the one loop, and what `run`, `eval`, `energy` and `explore` build on it."""
