"""From a config to a graph of models and rules, their honest scores, and the fitted ensemble."""
