# Tried beside the built-in members, in the form of ensemble_cli/portfolios/members.yaml.

lgbm_bushy:
  when: {classes: [1, 5], rows: [2000, null]}
  model:
    type: lightgbm
    early_stopping: 20
    params: {n_estimators: 500, learning_rate: 0.07, num_leaves: 200, colsample_bytree: 0.5, extra_trees: true,
             min_child_samples: 4, reg_lambda: 1, max_bin: 63, cat_smooth: 20, min_data_per_group: 30, max_cat_to_onehot: 8}
  adapt:
    - when: {columns: [200, null]}
      model: {params: {colsample_bytree: 0.15}}

catboost_gentle:
  when: {classes: [1, 10], rows: [0, 5000]}
  model:
    type: catboost
    params: {iterations: 400, learning_rate: 0.03, depth: 6, one_hot_max_size: 16, max_ctr_complexity: 1, border_count: 32, rsm: 0.5,
             boosting_type: Plain, bootstrap_type: Bernoulli, subsample: 0.8, leaf_estimation_iterations: 1}
