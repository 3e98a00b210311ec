# Binary, with categories, a date and missing values: will the flight be late?
data:
  train: ../data/flights/train.csv        # paths are relative to this file
  test: ../data/flights/test.csv
  sample_submission: ../data/flights/sample_submission.csv
  target: late
  id: id
metric: auc
# With no `folds` key, they are chosen to mirror the test file.

models:
  # `params` go on top of the library's own defaults. `early_stopping` is the patience in rounds.
  lgbm:
    type: lightgbm
    params: {n_estimators: 1000, learning_rate: 0.03, num_leaves: 12, colsample_bytree: 0.5}
    early_stopping: 60
  xgb:
    type: xgboost
    features: [counts, target_encoding]   # recipes are fitted inside each fold
    params: {n_estimators: 1000, learning_rate: 0.03, max_depth: 4, colsample_bytree: 0.4}
    early_stopping: 60
  cat:
    type: catboost
    params: {iterations: 400, learning_rate: 0.08, depth: 5, one_hot_max_size: 16, max_ctr_complexity: 1}
    early_stopping: 40
  trees: {type: extra_trees, params: {min_samples_leaf: 5}}
  logistic: {type: logistic, params: {C: 0.1}}
  net: neural_net

# With no `ensembles`, every rule that suits the metric is tried, and the best is submitted.
