# The smallest useful run; it takes seconds.
data:
  train: ../data/penguins/train.csv
  test: ../data/penguins/test.csv
  target: species
models:
  lgbm: {type: lightgbm, params: {n_estimators: 30}}
  logistic: logistic
ensembles:
  mean: mean
  stack: stacking
