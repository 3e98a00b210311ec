# Tried beside the built-in members, in the form of ensemble_cli/portfolios/members.yaml.

additive_crosses:
  when: {rows: [2000, 100000], classes: [1, 2]}
  model: {type: additive, features: [crosses, counts, target_encoding]}

net_wide:
  when: {rows: [2500, null]}
  model:
    type: neural_net
    params: {hidden: [128, 128, 128], weight_decay: 0.6, dropout: 0.3, number_width: 6, effort: 0.7}

trees_kernel:
  when: {rows: [0, 5000]}
  model: {type: extra_trees, features: [kernel], params: {n_estimators: 150, max_features: 0.3}}

net_smalls:
  when: {rows: [0, 12000]}
  model: {type: neural_net, params: {hidden: [64, 64], effort: 0.5, members: 3}}

