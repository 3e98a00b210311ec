# The built-in members by their gain per second, for tables of at least so many rows.
# benchmarks/portfolio.py writes this. Members that are not listed follow, in their own order.
0: [lgbm, logistic, additive, additive_kernel, svm, extra_trees, gaussian_process, lgbm_random,
  lgbm_rich, net_small, net_gentle, net_clean, net_deep, lgbm_tweedie, net, catboost_crosses,
  lgbm_kernel, xgb_deep, lgbm_crosses, xgb_encoded, catboost, catboost_categories, lgbm_formulas,
  net_steady, net_kernel, lgbm_aggregates, logistic_kernel]
2500: [lgbm, logistic, lgbm_formulas, net_clean, lgbm_crosses, lgbm_deep, net_small, net_kernel,
  lgbm_aggregates, extra_trees, catboost, net_local, lgbm_text, logistic_kernel, catboost_crosses,
  svm, additive_kernel, gaussian_process, catboost_geometry, lgbm_rich, additive, net_deep,
  xgb_deep, net_gentle, catboost_categories, lgbm_random, lgbm_kernel, xgb_encoded, net_steady,
  lgbm_local, net]
12000: [lgbm, lgbm_crosses_quick, lgbm_geometry_quick, net_geometry, logistic, lgbm_tweedie,
  lgbm_random, net_local, net_steady, lgbm_rich, lgbm_local, lgbm_deep, lgbm_rich_quick, catboost_geometry,
  net_deep, net, net_small, xgb_deep, xgb_encoded, lgbm_aggregates, catboost_crosses, forest,
  lgbm_formulas, lgbm_crosses, catboost, catboost_categories, net_quick, net_clean]
