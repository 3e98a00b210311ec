"""How the test rows relate to the training rows, and folds that relate in the same way."""
