"""Draws error against time from quality.py's results: RESULTS.csv... PICTURE.png"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

*files, picture = sys.argv[1:]
results = pd.concat(map(pd.read_csv, files)).eval("ratio = holdout / peer")
ratios = results.pivot(index="limit", columns="dataset", values="ratio")
ratios["geometric mean"] = np.exp(np.log(ratios).mean(axis=1))

axes = Figure((8, 4.4), layout="constrained").subplots()
for name, line in ratios.items():
    style = {"color": "black", "linewidth": 3} if name == "geometric mean" else {"alpha": 0.8}
    axes.plot(line, marker="o", label=name, **style)
axes.axhline(1, color="grey", linestyle="--", label="AutoGluon's best")
axes.set(xscale="log", xlabel="time limit, seconds", ylabel="holdout error / AutoGluon's")
axes.set_xticks(ratios.index, ratios.index)
axes.minorticks_off()
axes.spines[["top", "right"]].set_visible(False)
axes.figure.legend(loc="outside right center", frameon=False)
axes.figure.savefig(picture, dpi=110)
