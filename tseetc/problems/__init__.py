"""Bandits whose arms are known, or drawn from a known prior: built in, from a file, or from Python."""
