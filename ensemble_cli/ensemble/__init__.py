"""From members' predictions to cross-fitted ensembles, and an honest comparison of them."""
