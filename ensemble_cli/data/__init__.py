"""Reading users' files: tables, column types, labels, samples and outside predictions."""
