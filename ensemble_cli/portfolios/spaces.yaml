# Where a search may move each type's `params`.
#
# A number has [least, the library's default, most], and moves by factors unless its least is 0.
# It stays whole if its default is. `one_of` lists values that have no order.

lightgbm:
  learning_rate: [0.015, 0.1, 0.15]
  num_leaves: [3, 31, 600]
  min_child_samples: [2, 20, 200]
  colsample_bytree: [0.08, 1.0, 1.0]
  colsample_bynode: [0.2, 1.0, 1.0]
  reg_lambda: [0.03, 0.03, 50.0]
  max_bin: [15, 255, 511]
  cat_smooth: [2.0, 10.0, 100.0]
  max_cat_to_onehot: [2, 4, 64]
  extra_trees: {one_of: [true, false]}

catboost:
  learning_rate: [0.02, 0.05, 0.2]
  depth: [3, 6, 9]
  l2_leaf_reg: [0.5, 3.0, 30.0]
  random_strength: [0.2, 1.0, 10.0]
  one_hot_max_size: [2, 2, 64]
  rsm: [0.1, 1.0, 1.0]

xgboost:
  learning_rate: [0.015, 0.3, 0.3]
  max_depth: [2, 6, 12]
  min_child_weight: [0.01, 1.0, 20.0]
  colsample_bytree: [0.1, 1.0, 1.0]
  reg_lambda: [0.1, 1.0, 30.0]

neural_net:
  hidden:
    one_of: [[256], [64, 64], [128, 128], [256, 256], [96, 96, 96], [192, 192, 192], [64, 64, 64, 64]]
  effort: [0.3, 1.0, 6.0]
  learning_rate: [0.003, 0.008, 0.025]
  dropout: [0, 0.35, 0.6]
  weight_decay: [0.1, 1.5, 4.0]
  curve_decay: [0.5, 5.0, 30.0]
  number_width: [2, 4, 12]
  frequency: [0.5, 5.0, 20.0]
  category_width: [2, 8, 16]
  least_noise: [0, 0.0, 0.6]
  jitter: [0, 0.0, 0.1]
  level_dropout: [0, 0.0, 0.3]

extra_trees:
  max_features: [0.08, 0.2, 1.0]
  min_samples_leaf: [1, 1, 20]

logistic:
  C: [0.003, 1.0, 100.0]

svm:
  C: [0.2, 1.0, 50.0]
