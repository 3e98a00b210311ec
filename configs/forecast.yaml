# A forecast in several files. The series, the horizon and the folds are found in the data.
data:
  train: ../data/departures/train.csv
  test: ../data/departures/test.csv
  sample_submission: ../data/departures/sample_submission.csv
  target: flights
  id: [date, origin, carrier]
  join:
    - {file: ../data/departures/train_labels.csv, by: [date, origin, carrier]}
    - {file: ../data/departures/weather.csv, by: [date, origin]}  # three rows a day: aggregated
metric: mae
models:
  seasonal: {type: lightgbm, features: [seasons], target_transform: log1p}
  trend: {type: ridge, features: [trend], target_transform: log1p}
  lags: {type: lightgbm, features: [lags]}
