# Multiclass, scored on labels: votes against averages, with bagging and the classic models.
data:
  train: ../data/penguins/train.csv
  test: ../data/penguins/test.csv
  target: species
metric: f1_macro

models:
  ada: adaboost                           # a bare type takes every default
  tree: {type: decision_tree, params: {max_depth: 4}}
  forest: {type: random_forest, rule: majority}   # its trees vote
  bayes: naive_bayes
  svm: svm
  bagged_knn: {type: bagging, base: knn, params: {n_estimators: 10}}
  subspace: {type: random_subspace, base: logistic, params: {max_features: [2, 5]}}
  patches: {type: random_patches, base: decision_tree, rule: median}

ensembles:
  vote: majority
  weighted_vote: {rule: majority, weights: validation}
  borda: borda
  average: {rule: mean, of: [svm, bagged_knn, forest], weights: [2, 1, 1]}
  pool: {rule: log_pool, smooth: true}
  label_stack: {rule: stacking, inputs: labels}
