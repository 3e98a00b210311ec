# What `search: N` tries for each type.
#
# `params` are the first trial's, and those outside the `space` are every trial's. A parameter that
# the model's own `params` give, under any of its `aliases`, is not searched. `early_stopping` is
# for a model that gives no number of `rounds`.

lightgbm:
  early_stopping: 50
  rounds: n_estimators
  params: {n_estimators: 3000, learning_rate: 0.06, num_leaves: 24, min_child_samples: 20,
           colsample_bytree: 0.6, subsample: 0.9, subsample_freq: 1, reg_lambda: 2.0,
           cat_smooth: 20.0, extra_trees: false}
  space:
    learning_rate: {low: 0.02, high: 0.15, log: true}
    num_leaves: {low: 4, high: 256, log: true}
    min_child_samples: {low: 2, high: 200, log: true}
    colsample_bytree: {low: 0.2, high: 1.0}
    subsample: {low: 0.5, high: 1.0}
    reg_lambda: {low: 0.01, high: 50.0, log: true}
    cat_smooth: {low: 2.0, high: 100.0, log: true}
    extra_trees: [false, true]
  aliases:
    n_estimators: [num_iterations, num_iteration, n_iter, num_tree, num_trees, num_round,
                   num_rounds, nrounds, num_boost_round, max_iter]
    learning_rate: [eta, shrinkage_rate]
    num_leaves: [num_leaf, max_leaves, max_leaf, max_leaf_nodes]
    min_child_samples: [min_data_in_leaf, min_data_per_leaf, min_data, min_samples_leaf]
    colsample_bytree: [feature_fraction, sub_feature]
    subsample: [bagging_fraction, sub_row, bagging]
    subsample_freq: [bagging_freq]
    reg_lambda: [lambda_l2, lambda, l2_regularization]
    extra_trees: [extra_tree]

xgboost:
  early_stopping: 50
  rounds: n_estimators
  params: {n_estimators: 3000, learning_rate: 0.06, max_depth: 5, min_child_weight: 2.0,
           colsample_bytree: 0.6, subsample: 0.85, reg_lambda: 2.0, max_cat_to_onehot: 16}
  space:
    learning_rate: {low: 0.02, high: 0.2, log: true}
    max_depth: {low: 2, high: 10}
    min_child_weight: {low: 0.1, high: 50.0, log: true}
    colsample_bytree: {low: 0.2, high: 1.0}
    subsample: {low: 0.5, high: 1.0}
    reg_lambda: {low: 0.1, high: 50.0, log: true}
    max_cat_to_onehot: {low: 2, high: 128, log: true}
  aliases: {n_estimators: [num_boost_round], learning_rate: [eta], reg_lambda: [lambda]}

catboost:
  early_stopping: 50
  rounds: iterations
  params: {iterations: 2000, learning_rate: 0.1, depth: 6, l2_leaf_reg: 3.0, random_strength: 1.0,
           one_hot_max_size: 16, max_ctr_complexity: 1}
  space:
    learning_rate: {low: 0.04, high: 0.25, log: true}
    depth: {low: 3, high: 8}
    l2_leaf_reg: {low: 0.5, high: 30.0, log: true}
    random_strength: {low: 0.1, high: 10.0, log: true}
    one_hot_max_size: {low: 2, high: 64, log: true}
  aliases:
    iterations: [n_estimators, num_boost_round, num_trees]
    learning_rate: [eta]
    depth: [max_depth]
    l2_leaf_reg: [reg_lambda]

hist_gradient_boosting:
  params: {max_iter: 200, learning_rate: 0.06, max_leaf_nodes: 24, min_samples_leaf: 20,
           l2_regularization: 1.0, max_features: 0.6}
  space:
    learning_rate: {low: 0.01, high: 0.2, log: true}
    max_leaf_nodes: {low: 4, high: 128, log: true}
    min_samples_leaf: {low: 2, high: 200, log: true}
    l2_regularization: {low: 0.01, high: 50.0, log: true}
    max_features: {low: 0.2, high: 1.0}

random_forest: &forest
  params: {n_estimators: 200, max_features: 0.4, min_samples_leaf: 2}
  space:
    max_features: {low: 0.05, high: 1.0}
    min_samples_leaf: {low: 1, high: 50, log: true}

extra_trees: *forest

decision_tree:
  params: {max_depth: 6, min_samples_leaf: 10}
  space:
    max_depth: {low: 2, high: 20}
    min_samples_leaf: {low: 1, high: 200, log: true}

adaboost:
  params: {n_estimators: 100, learning_rate: 0.5}
  space:
    n_estimators: {low: 20, high: 500, log: true}
    learning_rate: {low: 0.02, high: 1.5, log: true}

logistic:
  params: {C: 1.0}
  space: {C: {low: 0.001, high: 100.0, log: true}}

ridge:
  params: {alpha: 1.0}
  space: {alpha: {low: 0.01, high: 10000.0, log: true}}

neural_net:
  params: {hidden: [80, 80, 80], effort: 1.0, learning_rate: 0.008, dropout: 0.35,
           weight_decay: 1.5, curve_decay: 5.0, frequency: 5.0}
  space:
    hidden: [[80, 80, 80], [256], [64, 64], [128, 128], [192, 192, 192]]
    effort: {low: 0.4, high: 3.0, log: true}
    learning_rate: {low: 0.003, high: 0.025, log: true}
    dropout: {low: 0.0, high: 0.6}
    weight_decay: {low: 0.1, high: 4.0, log: true}
    curve_decay: {low: 0.5, high: 30.0, log: true}
    frequency: {low: 0.5, high: 20.0, log: true}

mlp:
  params: {hidden_layer_sizes: [100], alpha: 0.1, learning_rate_init: 0.001}
  space:
    hidden_layer_sizes: [[100], [32], [64, 64], [128, 64]]
    alpha: {low: 0.0001, high: 10.0, log: true}
    learning_rate_init: {low: 0.0003, high: 0.01, log: true}

knn:
  params: {n_neighbors: 15, weights: distance, p: 2}
  space:
    n_neighbors: {low: 3, high: 100, log: true}
    weights: [distance, uniform]
    p: [2, 1]

svm:
  params: {C: 1.0, gamma: scale}
  space:
    C: {low: 0.05, high: 50.0, log: true}
    gamma: [scale, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
