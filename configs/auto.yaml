# Only the data and the target: the built-in portfolio does the rest, for as long as it is given.
data:
  train: ../data/diamonds/train.csv
  test: ../data/diamonds/test.csv
  target: price
time_limit: 15
