"""The hidden Markov arm: its prior, its likelihood and its filter."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["families"])[0]
