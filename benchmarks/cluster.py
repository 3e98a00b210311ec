"""A Dask cluster on loopback, one worker process for each core, against the local pool."""

import tempfile
from pathlib import Path

import joblib
import psutil
from distributed import Client, LocalCluster
from measuring import ENSEMBLE, measure, write_config, write_table

CASES = {
    "20 long jobs": (200_000, {"type": "lightgbm", "params": {"n_estimators": 800}, "seeds": 4}),
    "2,000 small jobs": (500, {"type": "decision_tree", "params": {"max_depth": 2}, "seeds": 400}),
}


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def main() -> None:
    shape = {"n_workers": joblib.cpu_count(), "threads_per_worker": 1}
    with LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **shape) as cluster:
        Client(cluster).wait_for_workers(shape["n_workers"])
        scheduler = psutil.Process()  # it runs in this process
        for name, (rows, model) in CASES.items():
            with tempfile.TemporaryDirectory() as place:
                write_table(folder := Path(place), rows)
                write_config(folder, models={"m": model})
                local = measure(folder, *ENSEMBLE, "oof", "--set", "store=local")
                sent, spent = loopback_bytes(), sum(scheduler.cpu_times()[:2])
                remote = measure(folder, *ENSEMBLE, "oof", "--scheduler", cluster.scheduler_address)
                sent, spent = loopback_bytes() - sent, sum(scheduler.cpu_times()[:2]) - spent
            print(f"{name}: local {local.seconds:.1f} s, Dask {remote.seconds:.1f} s,", end=" ")
            print(f"{sent / 1e6:.0f} MB on the wire, scheduler CPU at most {spent:.1f} s")


if __name__ == "__main__":
    main()
