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
  - when: {loss: [squared_log]}
    model: {target_transform: log1p}
  - when: {loss: [absolute], type: [lightgbm]}
    model: {params: {objective: l1}}
  - when: {loss: [absolute], type: [xgboost]}
    model: {params: {objective: "reg:absoluteerror"}}
  - when: {loss: [absolute], type: [catboost]}
    model: {params: {loss_function: MAE}}
  - when: {loss: [absolute], type: [neural_net]}
    model: {params: {loss: absolute}}
  - when: {loss: [absolute], type: [random_forest, extra_trees]}
    model: {rule: median}
