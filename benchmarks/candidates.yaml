# Tried beside the built-in members, in the form of ensemble_cli/portfolios/members.yaml.

net_crosses:
  when: {rows: [12000, null], classes: [1, 5]}
  model:
    type: neural_net
    features: [crosses, counts, target_encoding]
    params: {hidden: [64, 64], effort: 0.3, number_width: 2}

net_wide:
  when: {rows: [12000, null]}
  model:
    type: neural_net
    params: {hidden: [128, 128, 128], weight_decay: 0.6, dropout: 0.3, number_width: 6, effort: 0.7}
