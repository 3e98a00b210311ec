# Regression: learnt weights, a stack with original features, and a second level.
data:
  train: ../data/diamonds/train.csv
  test: ../data/diamonds/test.csv
  sample_submission: ../data/diamonds/sample_submission.csv
  target: price
metric: rmsle

models:
  # The metric steers only built-in members, so these ask for the log scale themselves.
  lgbm: &on_log_scale
    type: lightgbm
    target_transform: log1p
    params: {n_estimators: 1000, learning_rate: 0.05, num_leaves: 15}
    early_stopping: 40
  lgbm_ratios: {<<: *on_log_scale, features: [arithmetic], seeds: 2}
  hist: {type: hist_gradient_boosting, target_transform: log1p, refit: true}
  net: {type: neural_net, target_transform: log1p}
  ridge: {type: ridge, target_transform: log1p, columns: [carat, x, cut, color, clarity]}

ensembles:
  middle: median
  boosters: {rule: geometric_mean, of: ["lgbm*", hist]}
  weights: {rule: linear, nonnegative: true}
  stack:
    rule: stacking
    meta: {type: lightgbm, params: {num_leaves: 8}, target_transform: log1p}
    passthrough: [carat]
  top: {rule: hill_climb, of: [boosters, stack, net, ridge]}
