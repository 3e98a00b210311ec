# The built-in members. order.yaml has the order in which they are trained.
#
# `portfolio` is the smallest portfolio that includes the member. `when` limits it to some tables;
# a range is [min, max]. Every entry of `adapt` that matches is merged over `model`, in order.
# `leads` moves a member up on tables of a kind that order.yaml has learnt too little of.
# Boosters grow a tree per class and round, so most of them stand down when classes are many.

lgbm:
  portfolio: fast
  model:
    type: lightgbm
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.08, num_leaves: 31, colsample_bytree: 0.6,
             reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}
  adapt:
    # With few rows, the fifth that each fold lacks matters more than averaging over folds.
    - &tiny
      when: {rows: [0, 2000]}
      model: {refit: true}
    - when: {rows: [0, 2000]}
      model: {params: {n_estimators: 300, num_leaves: 12, min_child_samples: 5}}
    - when: {rows: [12000, null]}
      model: {early_stopping: 15, params: {n_estimators: 400, learning_rate: 0.13, num_leaves: 63}}
    - when: {rows: [1000000, null]}
      model: {params: {n_estimators: 500, learning_rate: 0.15, num_leaves: 127, min_child_samples: 100}}
    # Rare labels count as much as common ones, and large trees learn their few rows by heart.
    - when: {task: [multiclass], label_sets: [1, null], rows: [5000, 200000]}
      model:
        early_stopping: 25
        params: {n_estimators: 600, learning_rate: 0.07, num_leaves: 12, colsample_bytree: 0.3,
                 min_child_samples: 60, reg_lambda: 10, max_bin: 63}
    - &wide
      when: {columns: [200, null]}
      model: {params: {colsample_bytree: 0.15, max_bin: 63}}
    # The leaves of rare classes have almost no curvature, and uncapped steps diverge.
    - &many_classes
      when: {classes: [11, null]}
      model: {early_stopping: 15, params: {learning_rate: 0.15, num_leaves: 12, max_delta_step: 2}}

net:
  portfolio: fast
  leads: {task: [multiclass], label_sets: [1, null]}
  model: {type: neural_net}
  adapt:
    - when: {rows: [0, 12000]}
      model: {params: {members: 4}}
    - &read_text
      when: {texts: [1, null]}
      model: {features: [text]}

lgbm_crosses:
  portfolio: fast
  when: {rows: [2000, null], classes: [1, 5]}
  model:
    type: lightgbm
    features: &crossed [crosses, counts, target_encoding]
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.07, num_leaves: 20, colsample_bytree: 0.25,
             max_bin: 63, reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}
  adapt:
    - when: {rows: [0, 10000]}
      model: {params: {num_leaves: 8}}
    - &large
      when: {rows: [100000, null]}
      model: {params: {learning_rate: 0.1, num_leaves: 95, min_child_samples: 50}}

# Fits a mean whose noise grows with it, without the bias of a fit on the log scale.
lgbm_tweedie:
  portfolio: fast
  when: {positive_skew: [1, 1], loss: [squared]}
  model:
    type: lightgbm
    features: &compared [aggregates, arithmetic]
    early_stopping: 40
    params: {objective: tweedie, tweedie_variance_power: 1.3, metric: l2, n_estimators: 2000,
             learning_rate: 0.06, num_leaves: 48, colsample_bytree: 0.3, min_child_samples: 10,
             max_bin: 127, reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}
  adapt:
    - *tiny
    - when: {rows: [0, 5000]}
      model: {params: {num_leaves: 10, min_child_samples: 5}}
    - *large

logistic:
  portfolio: fast
  leads: {texts: [1, null]}
  when: {task: [binary, multiclass], rows: [0, 500000]}
  model: {type: logistic, params: {C: 0.3, max_iter: 200}}
  adapt:
    - when: {task: [binary], rows: [10000, null]}
      model: {features: *crossed, params: {C: 0.03, max_iter: 60}}
    - when: {texts: [1, null]}
      model: {features: [text], params: {C: 0.05}}

ridge_text:
  portfolio: fast
  leads: {texts: [1, null]}
  when: {task: [regression], texts: [1, null]}
  model: {type: ridge, features: [text], params: {alpha: 10}, extrapolation: 1}

lgbm_text:
  portfolio: fast
  leads: {texts: [1, null]}
  when: {texts: [1, null]}
  model:
    type: lightgbm
    features: [text, counts, target_encoding]
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.06, num_leaves: 20, colsample_bytree: 0.4,
             reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}
  adapt: [*wide, *many_classes]

# This and the members with a kernel remember single rows. A mean over folds would blur a remembered row with
# the fold that never saw it, which is unlike anything that the blend learnt from; so they refit.
extra_trees:
  portfolio: fast
  when: {rows: [0, 12000]}
  model:
    type: extra_trees
    refit: true
    params: {n_estimators: 200, max_features: 0.4}
  adapt:
    - when: {rows: [0, 2500]}
      model: {params: {n_estimators: 100}}
    - when: {columns: [100, null]}
      model: {params: {max_features: sqrt}}

lgbm_kernel:
  portfolio: fast
  when: {rows: [0, 6000], classes: [1, 10]}
  model:
    type: lightgbm
    features: [kernel]
    refit: true
    early_stopping: 50
    params: {n_estimators: 2000, learning_rate: 0.05, num_leaves: 10, extra_trees: true,
             colsample_bytree: 0.6, min_child_samples: 8, reg_lambda: 3, cat_smooth: 20,
             min_data_per_group: 30}
  adapt:
    - when: {task: [multiclass]}
      model: {params: {n_estimators: 400, learning_rate: 0.08}}

lgbm_aggregates:
  portfolio: default
  when: {numbers: [2, null], classes: [1, 10]}
  model:
    type: lightgbm
    features: *compared
    early_stopping: 50
    params: {n_estimators: 3000, learning_rate: 0.05, num_leaves: 40, colsample_bytree: 0.3,
             min_child_samples: 10, max_bin: 127, reg_lambda: 3, cat_smooth: 20,
             min_data_per_group: 30}
  adapt:
    - *tiny
    - when: {rows: [0, 10000]}
      model: {params: {num_leaves: 8, subsample: 0.7, subsample_freq: 1}}
    # On a clean target it would never stop, and its last rounds gain less than other members do.
    - &capped
      when: {rows: [12000, null]}
      model: {params: {n_estimators: 800}}
    - when: {positive_skew: [1, 1]}
      model: {target_transform: log1p}
    - when: {texts: [1, null]}
      model: {features: [text, aggregates, arithmetic]}
    - *large
    - *wide

# Random thresholds give smoother functions than any other booster here.
lgbm_random:
  portfolio: default
  model:
    type: lightgbm
    early_stopping: 50
    params: {n_estimators: 3000, learning_rate: 0.07, num_leaves: 16, extra_trees: true,
             colsample_bytree: 0.7, min_child_samples: 5, reg_lambda: 1, cat_smooth: 20,
             min_data_per_group: 30}
  adapt:
    - *tiny
    - when: {rows: [10000, null], classes: [1, 10]}
      model: {features: &geometric [neighbours, arithmetic], params: {num_leaves: 48, colsample_bytree: 0.5, reg_lambda: 3}}
    - *capped
    - when: {rows: [0, 2000], task: [multiclass]}
      model: {params: {n_estimators: 300}}
    # Only for classes: a leaf's line can run far off on an outlier, and probabilities bound that.
    - when: {rows: [0, 9999], columns: [0, 199], classes: [2, 10]}
      model: {params: {linear_tree: true, linear_lambda: 10, num_leaves: 8, min_child_samples: 20}}
    - *large
    - *wide
    - *many_classes

net_deep:
  portfolio: default
  when: {rows: [2000, null]}
  model:
    type: neural_net
    params: {members: 2, hidden: [128, 128, 128], weight_decay: 0.6, dropout: 0.3, number_width: 6,
             effort: 0.7}
  adapt: [*read_text]

gaussian_process:
  portfolio: default
  when: {rows: [0, 6000], task: [regression]}
  model: {type: ridge, features: [kernel], params: {alpha: 10}, extrapolation: 1, refit: true}
  adapt:
    - when: {positive_skew: [1, 1]}
      model: {target_transform: log1p}

forest:
  portfolio: default
  when: {rows: [12001, 300000], task: [multiclass]}
  model:
    type: extra_trees
    params: {n_estimators: 100, max_features: sqrt, min_samples_leaf: 2}
  adapt:
    - when: {rows: [50000, null]}
      model: {params: {min_samples_leaf: 10}}

catboost:
  portfolio: fast
  when: {classes: [1, 30]}
  model:
    type: catboost
    early_stopping: 40
    params: {iterations: 1000, learning_rate: 0.12, depth: 6, one_hot_max_size: 16,
             max_ctr_complexity: 1, border_count: 128, boosting_type: Plain,
             bootstrap_type: Bernoulli, subsample: 0.8, leaf_estimation_iterations: 1}
  adapt:
    - *tiny
    - when: {rows: [0, 2000]}
      model: {early_stopping: 120, params: {iterations: 2000, learning_rate: 0.06, depth: 5}}
    - when: {rows: [100000, null]}
      model: {params: {learning_rate: 0.2, depth: 8}}
    - &wide_catboost
      when: {columns: [200, null]}
      model: {params: {rsm: 0.1, border_count: 32}}
    - *read_text

xgb_encoded:
  portfolio: default
  when: {classes: [1, 5]}
  model:
    type: xgboost
    features: [counts, target_encoding]
    early_stopping: 50
    params: {n_estimators: 3000, learning_rate: 0.06, max_depth: 4, subsample: 0.8,
             colsample_bytree: 0.25, reg_lambda: 2, max_cat_to_onehot: 32, max_bin: 1024}
  adapt:
    - when: {rows: [100000, null]}
      model: {params: {learning_rate: 0.08, max_depth: 8, min_child_weight: 5}}
    - when: {texts: [1, null]}
      model: {features: [text, counts, target_encoding]}
    - *wide

catboost_crosses:
  portfolio: best
  when: {rows: [2000, 2000000], classes: [1, 5]}
  model:
    type: catboost
    features: *crossed
    early_stopping: 50
    params: {iterations: 1500, learning_rate: 0.08, depth: 6, rsm: 0.2, one_hot_max_size: 16,
             max_ctr_complexity: 1, border_count: 64, boosting_type: Plain,
             bootstrap_type: Bernoulli, subsample: 0.8, leaf_estimation_iterations: 1}
  adapt:
    - &large_catboost
      when: {rows: [100000, null]}
      model: {params: {learning_rate: 0.15, depth: 8}}
    - when: {texts: [1, null]}
      model: {features: [text, crosses, counts, target_encoding]}

catboost_categories:
  portfolio: best
  when: {rows: [0, 500000], classes: [1, 5]}
  model:
    type: catboost
    features: [categories]
    early_stopping: 40
    params: {iterations: 1000, learning_rate: 0.1, depth: 6, one_hot_max_size: 8,
             max_ctr_complexity: 2, border_count: 254, boosting_type: Plain,
             bootstrap_type: Bernoulli, subsample: 0.8, leaf_estimation_iterations: 1}
  adapt:
    - when: {texts: [1, null]}
      model: {features: [text, categories]}
    - *large_catboost
    - *wide_catboost

catboost_geometry:
  portfolio: best
  when: {rows: [2000, 2000000], numbers: [2, null], classes: [1, 10]}
  model:
    type: catboost
    features: *geometric
    early_stopping: 80
    params: {iterations: 2000, learning_rate: 0.06, depth: 7, rsm: 0.3, one_hot_max_size: 16,
             max_ctr_complexity: 1, border_count: 128, boosting_type: Plain,
             bootstrap_type: Bernoulli, subsample: 0.8}
  adapt: [*large_catboost, *wide_catboost]

xgb_deep:
  portfolio: best
  when: {rows: [0, 2000000], classes: [1, 30]}
  model:
    type: xgboost
    early_stopping: 100
    params: {n_estimators: 5000, learning_rate: 0.025, max_depth: 8, subsample: 0.7,
             colsample_bytree: 0.7, colsample_bynode: 0.5, reg_lambda: 2, max_cat_to_onehot: 32,
             max_bin: 512}
  adapt:
    - when: {rows: [100000, null]}
      model: {params: {learning_rate: 0.05, max_depth: 10, min_child_weight: 10}}
    - *read_text
    - *wide

additive:
  portfolio: fast
  when: {rows: [0, 12000], classes: [1, 10], columns: [0, 500]}
  model: {type: additive}
  adapt: [*tiny]

svm:
  portfolio: default
  when: {rows: [0, 3000]}
  model: {type: svm, params: {C: 2}}

additive_kernel:
  portfolio: default
  when: {rows: [0, 6000], task: [regression], columns: [0, 500]}
  model: {type: additive, features: [kernel], refit: true}

logistic_kernel:
  portfolio: default
  when: {rows: [0, 6000], task: [binary, multiclass]}
  model: {type: logistic, features: [kernel], refit: true, params: {C: 0.3, max_iter: 200}}

net_kernel:
  portfolio: default
  when: {rows: [0, 5000]}
  model: {type: neural_net, features: [kernel], refit: true, params: {hidden: [64, 64], effort: 0.5}}

net_local:
  portfolio: default
  when: {rows: [2000, 100000], numbers: [3, null], classes: [1, 10]}
  model: {type: neural_net, features: [local_kernel], refit: true, params: {effort: 0.6}}

lgbm_local:
  portfolio: default
  when: {rows: [2000, 100000], numbers: [3, null], classes: [1, 10]}
  model:
    type: lightgbm
    features: [local_kernel]
    refit: true
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.06, num_leaves: 31, colsample_bytree: 0.5,
             max_bin: 127, reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}
  adapt:
    - when: {rows: [0, 10000]}
      model: {params: {num_leaves: 10}}
    - *wide

lgbm_formulas:
  portfolio: fast
  when: {numbers: [2, null], classes: [1, 10]}
  model:
    type: lightgbm
    features: [arithmetic]
    early_stopping: 40
    params: {n_estimators: 2000, learning_rate: 0.06, num_leaves: 31, colsample_bytree: 0.4,
             max_bin: 127, reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}
  adapt:
    - when: {rows: [0, 10000]}
      model: {params: {num_leaves: 8, min_child_samples: 10}}
    - *capped
    - when: {rows: [300000, null]}
      model: {params: {learning_rate: 0.12, num_leaves: 95}}
    - *wide

lgbm_rich:
  portfolio: default
  when: {rows: [2000, 2000000], classes: [1, 5]}
  model:
    type: lightgbm
    features: [neighbours, arithmetic, crosses, counts, target_encoding]
    early_stopping: 30
    params: {n_estimators: 1500, learning_rate: 0.07, num_leaves: 48, colsample_bytree: 0.25,
             extra_trees: true, max_bin: 127, min_child_samples: 10, reg_lambda: 3, cat_smooth: 20,
             min_data_per_group: 30}
  adapt:
    - when: {rows: [0, 10000]}
      model: {params: {num_leaves: 16}}
    - *capped
    - when: {rows: [300000, null]}
      model: {params: {learning_rate: 0.12, num_leaves: 127}}

lgbm_deep:
  portfolio: default
  when: {rows: [5000, null], classes: [1, 5]}
  model:
    type: lightgbm
    early_stopping: 30
    params: {n_estimators: 2000, learning_rate: 0.05, num_leaves: 160, colsample_bytree: 0.5,
             min_child_samples: 10, reg_lambda: 1, cat_smooth: 20, min_data_per_group: 30,
             max_cat_to_onehot: 8}
  adapt: [*capped, *wide]

net_small:
  portfolio: fast
  leads: {classes: [11, null]}
  model: {type: neural_net, params: {hidden: [64, 64], effort: 0.5}}
  adapt: [*read_text]

net_geometry:
  portfolio: default
  when: {rows: [2000, null], numbers: [2, null], classes: [1, 10]}
  model: {type: neural_net, features: *geometric, params: {effort: 0.5}}

# Noise in its inputs lets it train for long without learning rows by heart.
net_steady:
  portfolio: default
  when: {rows: [2000, null]}
  model:
    type: neural_net
    early_stopping: 6
    params: {hidden: [128, 128, 128], weight_decay: 0.6, dropout: 0.3, number_width: 6, effort: 2,
             least_noise: 0.2, jitter: 0.02, level_dropout: 0.1}
  adapt: [*read_text]

# For targets with little noise. On others it stops after a few epochs.
net_clean:
  portfolio: default
  when: {rows: [0, 40000]}
  model:
    type: neural_net
    early_stopping: 8
    params: {hidden: [128, 128], effort: 3, dropout: 0.15, weight_decay: 0.3, number_width: 6,
             learning_rate: 0.012}
  adapt:
    - when: {rows: [0, 2000]}
      model: {early_stopping: 25}

# Its slow waves suit a target that varies smoothly with the numbers.
net_smooth:
  portfolio: default
  when: {rows: [0, 12000]}
  model:
    type: neural_net
    early_stopping: 25
    params: {hidden: [64, 64], effort: 3, dropout: 0.12, weight_decay: 0.5, number_width: 6,
             learning_rate: 0.012, category_width: 3, frequency: 1}
  adapt:
    - when: {rows: [2000, null]}
      model: {early_stopping: 10}

net_gentle:
  portfolio: best
  when: {rows: [0, 5000]}
  model:
    type: neural_net
    params: {hidden: [64, 64], effort: 0.7, least_noise: 0.3, jitter: 0.05, level_dropout: 0.15,
             dropout: 0.45, curve_decay: 15}

# For large tables: most of net_steady's gain, in less time.
net_quick:
  portfolio: best
  when: {rows: [12000, null]}
  model:
    type: neural_net
    early_stopping: 4
    params: {hidden: [96, 96, 96], weight_decay: 0.6, dropout: 0.3, effort: 1.2, category_width: 4,
             learning_rate: 0.012, least_noise: 0.1, jitter: 0.02, level_dropout: 0.1}
  adapt:
    - when: {rows: [50000, null]}
      model: {params: {batch_size: 1024}}
    - *read_text

# For large tables under a short time limit: most of the gain of their features, in few rounds.
lgbm_rich_quick:
  portfolio: best
  when: {rows: [12000, null], classes: [1, 5]}
  model:
    type: lightgbm
    features: [neighbours, arithmetic, crosses, target_encoding]
    early_stopping: 12
    params: &quick {n_estimators: 250, learning_rate: 0.12, num_leaves: 48, colsample_bytree: 0.25,
                    max_bin: 63, reg_lambda: 3, cat_smooth: 20, min_data_per_group: 30}

lgbm_crosses_quick:
  portfolio: best
  when: {rows: [12000, null], classes: [1, 5]}
  model:
    {type: lightgbm, features: [crosses, target_encoding], early_stopping: 12, params: *quick}

lgbm_geometry_quick:
  portfolio: best
  when: {rows: [12000, null], numbers: [2, null], classes: [1, 5]}
  model:
    type: lightgbm
    features: [neighbours, arithmetic]
    early_stopping: 12
    params: {<<: *quick, colsample_bytree: 0.45}

# A metric that counts near hits wants the likeliest value, and not the middle one.
trees_likeliest:
  portfolio: fast
  leads: &hits {loss: [median]}
  when: {loss: [median], targets: [1, 1], rows: [0, 50000]}
  model:
    type: extra_trees
    task: multiclass
    params: {n_estimators: 150, min_samples_leaf: 5, max_features: 0.5}

lgbm_likeliest:
  portfolio: fast
  leads: *hits
  when: &one_quantity {loss: [median], targets: [1, 1]}
  model:
    type: lightgbm
    task: multiclass
    params: {n_estimators: 50, learning_rate: 0.06, num_leaves: 8, colsample_bytree: 0.4,
             max_delta_step: 2, min_child_samples: 60}

net_likeliest:
  portfolio: fast
  leads: *hits
  when: *one_quantity
  model: {type: neural_net, task: multiclass}

# Forecasts. Their rounds are fixed: a time fold would need a second fit to stop early.
seasonal:
  portfolio: fast
  leads: &forecast {series: [1, null]}
  when: *forecast
  model: &on_baseline
    type: lightgbm
    features: [seasons]
    params: {n_estimators: 120, learning_rate: 0.08, num_leaves: 31, colsample_bytree: 0.8,
             min_child_samples: 8, reg_lambda: 3, cat_smooth: 20}
  adapt: &multiplying
    - when: {sign: [non_negative]}
      model: {target_transform: log1p}
    - when: {sign: [positive]}
      model: {target_transform: log}
    - &few_steps
      when: {rows: [0, 5000]}
      model: {params: {n_estimators: 40, learning_rate: 0.04, num_leaves: 6, extra_trees: true}}

seasonal_trend:
  portfolio: fast
  leads: *forecast
  when: *forecast
  model: {<<: *on_baseline, features: [trend]}
  adapt: *multiplying

lgbm_lags:
  portfolio: fast
  leads: *forecast
  when: *forecast
  model: &on_lags
    type: lightgbm
    features: [lags]
    params: {n_estimators: 200, learning_rate: 0.08, num_leaves: 40, colsample_bytree: 0.4,
             min_child_samples: 40, reg_lambda: 10, cat_smooth: 20, max_bin: 63, extra_trees: true}
  adapt:
    - when: {sign: [non_negative]}
      model: {target_transform: log1p}
    - when: {sign: [positive]}
      model: {target_transform: log}
    - &few_lags
      when: {rows: [0, 5000]}
      model: {params: {learning_rate: 0.03, num_leaves: 8, min_child_samples: 15}}

ridge_lags:
  portfolio: fast
  leads: *forecast
  when: *forecast
  model: {type: ridge, features: [lags], params: {alpha: 100}, extrapolation: 1}
  adapt:
    - when: {sign: [non_negative]}
      model: {target_transform: log1p}
    - when: {sign: [positive]}
      model: {target_transform: log}

# With no test file, its folds would know more of the coming steps than its predictions could.
lgbm_history:
  portfolio: fast
  leads: *forecast
  when: {series: [1, null], numbers: [3, null], test_rows: [1, null]}
  model:
    type: lightgbm
    features: [history]
    params: {n_estimators: 250, learning_rate: 0.08, num_leaves: 40, colsample_bytree: 0.5,
             reg_lambda: 3, cat_smooth: 20, max_bin: 63}
  adapt:
    - when: {rows: [0, 5000]}
      model: {params: {learning_rate: 0.03, num_leaves: 8}}

# A fit on the log scale predicts too little where the noise is large.
lgbm_lags_plain:
  portfolio: default
  leads: *forecast
  when: {series: [1, null], sign: [positive, non_negative], loss: [squared]}
  model: *on_lags
  adapt: [*few_lags]
