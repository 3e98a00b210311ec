# Ordered classes: regressions with tuned cut points are blended with the class models.
data:
  train: ../data/diamonds/train.csv
  test: ../data/diamonds/test.csv
  target: cut
  order: [Fair, Good, Very Good, Premium, Ideal]
  drop: [price]
metric: qwk
models:
  classes: {type: lightgbm, params: {n_estimators: 60}}
  scale: {type: lightgbm, task: regression}
  smooth: {type: additive, task: regression}
