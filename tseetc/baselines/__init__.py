"""The rules that the Bayesian agents are compared with."""
