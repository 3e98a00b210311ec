# How the metric steers every built-in member. Applied after the member's own `adapt`.
adapt:
  - when: {metric: [rmsle]}
    model: {target_transform: log1p}
  - when: {metric: [mae], type: [lightgbm]}
    model: {params: {objective: l1}}
  - when: {metric: [mae], type: [xgboost]}
    model: {params: {objective: "reg:absoluteerror"}}
  - when: {metric: [mae], type: [catboost]}
    model: {params: {loss_function: MAE}}
  - when: {metric: [mae], type: [neural_net]}
    model: {params: {loss: absolute}}
  - when: {metric: [mae], type: [random_forest, extra_trees]}
    model: {rule: median}
