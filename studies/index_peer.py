"""The Whittle index of seen states beside that of markovianbandit-pkg.

pip install markovianbandit-pkg numba
"""

import markovianbandit
import numpy as np

import tseetc

differences = []
for cohort in "ab":
    problem = tseetc.load_problem(f"outreach:cohort={cohort},seen=true")
    solved, pays = tseetc.solve(problem), np.array([0.0, 1.0])
    for number, arm in enumerate(problem.arms):
        peer = markovianbandit.restless_bandit_from_P0P1_R0R1(arm.transition, arm.after_pull, pays, pays)
        differences.append(abs(solved.indices(number, np.eye(2)) - peer.whittle_indices()).max())
print(f"The largest difference among {len(differences)} people is {max(differences):.1g}.")
