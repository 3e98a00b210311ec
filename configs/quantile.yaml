# The built-in models follow the metric: here, a price that nine diamonds in ten stay below.
data:
  train: ../data/diamonds/train.csv
  test: ../data/diamonds/test.csv
  target: price
metric: pinball@0.9
portfolio: fast
