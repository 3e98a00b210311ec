# Several targets: each is learnt on the same folds, and the score is their mean.
data:
  train: ../data/diamonds/train.csv
  test: ../data/diamonds/test.csv
  target: [price, carat]
metric: r2
portfolio: fast
