# The built-in members by their gain per second, for tables of at least so many rows.
# benchmarks/portfolio.py writes this. Members that are not listed follow, in their own order.
0: [lgbm, logistic, additive, svm, additive_kernel, gaussian_process, extra_trees, net_large,
  lgbm_rich, logistic_kernel, catboost_geometry, lgbm_random, lgbm_tweedie, lgbm_local, net_deep,
  net_geometry, lgbm_kernel, lgbm_crosses, catboost_crosses, net, lgbm_text, xgb_encoded, catboost_categories,
  net_long, xgb_deep, net_kernel, net_small, catboost, net_local, lgbm_formulas, lgbm_aggregates]
2500: [lgbm, logistic, lgbm_aggregates, lgbm_rich, extra_trees, lgbm_deep, lgbm_crosses, net_kernel,
  catboost, net_local, net_long, net_small, catboost_crosses, logistic_kernel, xgb_encoded,
  xgb_deep, lgbm_formulas, lgbm_random, svm, additive_kernel, net_large, gaussian_process, additive,
  catboost_geometry, catboost_categories, lgbm_text, lgbm_kernel, lgbm_local, net_deep, net,
  net_geometry]
12000: [lgbm, lgbm_tweedie, lgbm_rich_quick, net_geometry, logistic, lgbm_random, lgbm_crosses_quick,
  net_small, lgbm_geometry_quick, net_local, lgbm_deep, lgbm_rich, catboost_geometry, net_deep,
  net, net_long, lgbm_crosses, xgb_deep, xgb_encoded, catboost_crosses, net_large, forest, additive,
  lgbm_formulas, lgbm_local, lgbm_aggregates, catboost_categories, catboost]
