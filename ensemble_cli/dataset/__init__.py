"""From tables to what a run learns from: the schema, targets, folds and the submission's shape."""
