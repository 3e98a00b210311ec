# Binary votes, from the boldest to the most careful, beside averages with a tuned threshold.
data:
  train: ../data/flights/train.csv
  test: ../data/flights/test.csv
  target: late
metric: f1

models:
  # Late flights are rare, so each model votes "late" above 0.25 rather than 0.5.
  lgbm: {type: lightgbm, params: {num_leaves: 8}, threshold: 0.25}
  forest: {type: random_forest, params: {min_samples_leaf: 10}, threshold: 0.25}
  logistic: {type: logistic, params: {C: 0.1}, threshold: 0.25}

ensembles:
  any: or
  two_agree: {rule: k_of_n, k: 2}
  all: and
  tuned_mean: mean
  ranks: {rule: rank_mean, calibrate: true}
  stack: {rule: stacking, meta: {type: logistic, params: {C: 0.1}}, inputs: logits}
