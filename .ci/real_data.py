"""Fit daily rain in two cities (NOAA, as reshaped by vega-datasets), and hold it against quadrature.

Then fit the yearly counts of major earthquakes (USGS), and hold them against Zucchini and MacDonald's rates.
The argument is a folder with weather.csv; rain.csv, the same days as a log; and earthquakes.csv.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import stats

import tseetc
from tseetc.inference.diagnostics import degrees_of_freedom, standard_error

# The log evidence, the forecast of rain and the mean trace of the transition matrix.
QUADRATURE = {"Seattle": (-847.563676, 0.193988, 1.703761), "New York": (-907.227201, 0.438310, 1.235778)}
folder = Path(sys.argv[1])
rain = tseetc.read_log(folder / "rain.csv")

for backend in ("auto", "smc", "gibbs", "nuts"):
    for name, arm in tseetc.fit(rain, tseetc.Model(epsilon=0.01), backend).arms.items():
        evidence, *expected = QUADRATURE[name]
        values = np.stack([arm.forecasts[..., 1], np.trace(arm.draws.transition, axis1=2, axis2=3)], -1)
        distances = (values.mean((0, 1)) - expected) / standard_error(values, arm.raw.kind)
        print(backend, name, values.mean((0, 1)).round(4), distances.round(1), arm.log_evidence)
        assert arm.converged, arm.notes
        assert np.abs(distances).max() < stats.t.isf(2.5e-5, degrees_of_freedom(values, arm.raw.kind))
        assert backend in ("gibbs", "nuts") or abs(arm.log_evidence - evidence) < 0.1


def on_weather(command: str) -> dict:
    options = ["--time", "date", "--arm", "location", "--reward", "precipitation", "--bins", "0", "--json"]
    options += ["--epsilon", "0.01"]
    arguments = [sys.executable, "-m", "tseetc", command, str(folder / "weather.csv"), *options]
    return json.loads(subprocess.check_output(arguments))


for name, arm in on_weather("fit")["arms"].items():
    assert abs(arm["log_evidence"] - QUADRATURE[name][0]) < 0.1
assert on_weather("next")["pull"] == ["New York"]
print("backtest", {name: agent["mean_reward"] for name, agent in on_weather("backtest")["agents"].items()})

earthquakes = [
    sys.executable,
    "-m",
    "tseetc",
    "fit",
    str(folder / "earthquakes.csv"),
    "--time",
    "year",
    "--wide",
]
assert subprocess.run(earthquakes, capture_output=True).returncode == 2
counted = subprocess.check_output([*earthquakes, "--emission", "poisson", "--states", "3", "--json"])
(rates,) = (arm["parameters"]["rate"] for arm in json.loads(counted)["arms"].values())
print("earthquakes", rates)
assert np.allclose(rates, [13.1, 19.7, 29.7], atol=0.7)
