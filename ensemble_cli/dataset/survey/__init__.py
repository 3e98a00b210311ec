"""What the training and test files show together: how their rows relate, leaks, and drift."""
