import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tseetc import SMC, Model, Thompson, load_problem
from tseetc.agents.names import AGENTS, as_agent
from tseetc.simulation.design import Design
from tseetc.simulation.fingerprint import fingerprint, has_user_code, plain


@dataclass(frozen=True)
class Flattened:
    leaves: Any
    treedef: Any


class Own(SMC):
    pass


def emission(mean=1.0):
    return dist.LogNormal(jnp.array([0.0, mean]), 1.0).expand((3, 2))


def test_nothing_built_in_is_a_users_code():
    problems = map(load_problem, ("paper", "bayes", "fatigue", "channels"))
    built_in = [*map(as_agent, AGENTS), *problems, Thompson(backend=SMC()), emission()]
    assert [each for each in [*built_in, jax.tree.flatten(emission())] if has_user_code(each)] == []


def test_a_users_code_is_found_at_any_depth():
    names = {}
    exec("class Anonymous: pass", names)
    own = [
        Thompson(backend=Own()),
        {"a": [lambda: 0]},
        "smc:x=own.py:Own",
        names["Anonymous"](),
        jax.jit(emission),
    ]
    assert [each for each in own if not has_user_code(each)] == []


def test_designs_with_a_users_code_are_never_taken_for_each_other():
    problem = load_problem("bayes")
    assert Design(problem, problem.model, (1,), 1, 0) == Design(problem, problem.model, (1,), 1, 0)
    vars(problem.model)["program"] = emission
    assert Design(problem, problem.model, (1,), 1, 0) != Design(problem, problem.model, (1,), 1, 0)


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: Flattened(*jax.tree.flatten(each))])
def test_distributions_and_pytrees_go_by_their_values(wrap):
    assert fingerprint(wrap(emission())) == fingerprint(wrap(emission())) != fingerprint(wrap(emission(2.0)))
    assert fingerprint(wrap(dist.Normal(0.0, 1.0))) != fingerprint(wrap(dist.Laplace(0.0, 1.0)))
    assert "[0.0, 1.0]" in json.dumps(plain(wrap(emission())))
    assert "0x" not in json.dumps(plain(wrap(emission())))


def test_it_is_the_same_in_every_process():
    script = (
        "import numpyro.distributions as dist, tseetc; from tseetc.simulation.fingerprint import fingerprint;"
        "print(fingerprint([tseetc.load_problem('paper'), dist.LogNormal(0, 2), {'a', 'b', 'c'}, object()]))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_using_a_value_does_not_change_it_but_a_setting_does():
    model, coin = Model(rewards=[0, 1]), dist.Bernoulli(0.5)
    before = fingerprint([model, coin])
    assert (model.conjugate.initial.sum(), coin.logits) == (1, 0)
    assert fingerprint([model, coin]) == before != fingerprint([Model(rewards=[0, 1], epsilon=0.02), coin])


def test_large_arrays_are_read_whole_and_what_has_no_value_is_passed_over():
    changed, others = np.zeros(20_000), [threading.Lock(), jax.random.key(0), np]
    changed[5_000] = 1e-300
    assert fingerprint([changed, *others]) != fingerprint([np.zeros(20_000), *others])


def test_a_users_settings_count_and_a_dense_web_of_objects_ends():
    class Node:
        visits = 0

    nodes = [Node() for _ in range(30)]
    for node in nodes:
        node.others = list(nodes)
    before = fingerprint(nodes[0])
    nodes[0].visits = 1
    assert fingerprint(nodes[0]) != before


plain_values = st.recursive(
    st.none() | st.integers(0, 2) | st.text("a,()'", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
)


@given(plain_values, plain_values)
def test_plain_values_match_only_when_equal(first, second):
    assert (fingerprint(first) == fingerprint(second)) == (repr(first) == repr(second))
