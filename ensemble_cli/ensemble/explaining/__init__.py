"""What the submitted ensemble relies on, and where it errs. Nothing here trains a model."""
