# Built-in members, in order of expected gain per second.
lgbm:
  portfolio: fast
  model:
    type: lightgbm
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.08, num_leaves: 31, colsample_bytree: 0.6, reg_lambda: 3}

lgbm_crosses:
  portfolio: fast
  when: {classes: [0, 4]}
  model:
    type: lightgbm
    features: [crosses, counts, target_encoding]
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.08, num_leaves: 20, colsample_bytree: 0.25, reg_lambda: 3}

extra_trees:
  portfolio: fast
  when: {rows: [0, 100000]}
  model: {type: extra_trees, params: {n_estimators: 150, max_features: 0.5}}
  adapt:
    - when: {rows: [10000, null]}
      model: {params: {min_samples_leaf: 5}}

catboost:
  portfolio: default
  model:
    type: catboost
    early_stopping: 40
    params: {iterations: 1000, learning_rate: 0.12, one_hot_max_size: 16, max_ctr_complexity: 1}
