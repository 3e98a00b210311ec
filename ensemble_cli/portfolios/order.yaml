# The built-in members by their gain per second, for tables of at least so many rows.
# benchmarks/portfolio.py writes this. Members that are not listed follow, in their own order.
0: [lgbm, logistic, additive, additive_kernel, extra_trees, svm, gaussian_process, lgbm_rich,
  net_gentle, net_smooth, lgbm_random, net, net_clean, net_small, net_deep, lgbm_tweedie, xgb_deep,
  catboost_crosses, lgbm_crosses, catboost, lgbm_kernel, xgb_encoded, net_steady, net_kernel,
  catboost_categories, logistic_kernel, lgbm_formulas, lgbm_aggregates]
2500: [lgbm, logistic, lgbm_formulas, lgbm_crosses, net_clean, lgbm_deep, lgbm_aggregates, net_kernel,
  extra_trees, net_small, catboost, logistic_kernel, lgbm_text, net_local, additive_kernel,
  svm, catboost_crosses, gaussian_process, net_deep, lgbm_rich, additive, net_gentle, xgb_deep,
  catboost_geometry, catboost_categories, lgbm_random, net_geometry, lgbm_kernel, xgb_encoded,
  net, net_steady, net_smooth, lgbm_local]
12000: [lgbm, lgbm_crosses_quick, lgbm_geometry_quick, net_geometry, logistic, lgbm_tweedie,
  lgbm_random, net_local, net_steady, lgbm_rich, lgbm_local, lgbm_deep, lgbm_rich_quick, catboost_geometry,
  net_deep, net, net_small, xgb_deep, xgb_encoded, lgbm_aggregates, catboost_crosses, forest,
  lgbm_formulas, lgbm_crosses, catboost, catboost_categories, net_quick, net_clean]
