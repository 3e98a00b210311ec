# Changes to every built-in member that they match, applied after the member's own `adapt`.
adapt:
  # Finding bin edges on LightGBM's default 200,000 rows can take longer than the trees do.
  - when: {rows: [60000, null], type: [lightgbm]}
    model: {params: {bin_construct_sample_cnt: 40000}}
  - when: {rows: [12000, null], recipes: [1, null], type: [lightgbm]}
    model: {params: {bin_construct_sample_cnt: 10000}}
  - when: {columns: [500, null], type: [lightgbm]}
    model: {params: {bin_construct_sample_cnt: 1500}}
  # How the metric steers them.
  - when: {loss: [squared_log], learns: [regression]}
    model: {target_transform: log1p}
  - when: {loss: [relative], sign: [non_negative], learns: [regression]}
    model: {target_transform: log1p}
  - when: {loss: [relative], sign: [positive], learns: [regression]}
    model: {target_transform: log}
  - when: {loss: &absolute [absolute, median], learns: [regression], type: [lightgbm]}
    model: {params: {objective: l1}}
  - when: {loss: *absolute, learns: [regression], type: [xgboost]}
    model: {params: {objective: "reg:absoluteerror"}}
  - when: {loss: *absolute, learns: [regression], type: [catboost]}
    model: {params: {loss_function: MAE}}
  - when: {loss: [absolute, median, relative], learns: [regression], type: [neural_net]}
    model: {params: {loss: absolute}}
  - when: {loss: *absolute, learns: [regression], type: [random_forest, extra_trees]}
    model: {rule: median}
  # On the log scale, this is nearly the absolute error, and much quicker to learn.
  - when: {loss: [relative], learns: [regression], type: [lightgbm]}
    model: {params: {objective: fair, fair_c: 0.1}}
  - when: {loss: [quantile], type: [lightgbm]}
    model: {params: {objective: quantile, alpha: $quantile}}
  - when: {loss: [quantile], type: [xgboost]}
    model: {params: {objective: "reg:quantileerror", quantile_alpha: $quantile}}
  - when: {loss: [quantile], type: [catboost]}
    model: {params: {loss_function: "Quantile:alpha=$quantile"}}
  - when: {loss: [quantile], type: [neural_net]}
    model: {params: {loss: absolute, quantile: $quantile}}
