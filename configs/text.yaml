# Free text: the recipe scores its words and its runs of letters inside each fold.
data:
  train: ../data/airports/train.csv
  test: ../data/airports/test.csv
  sample_submission: ../data/airports/sample_submission.csv
  target: alaska
metric: f1
models:
  linear: {type: logistic, features: [text]}
  lgbm: {type: lightgbm, features: [text], params: {num_leaves: 8}}
