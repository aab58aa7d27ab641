import numpy as np
import pytest
from hypothesis import given, strategies
from planning_problems import arms

from tseetc.errors import InputError
from tseetc.problems.catalogue import load_problem

FILE = """\
rewards = [-10, 10, 20]

[[arms]]
transition = [[0.8, 0.2], [0.2, 0.8]]
emission = [[0.69, 0.3, 0.01], [0.01, 0.3, 0.69]]

[[arms]]
transition = [[0.5, 0.5], [0.6, 0.4]]
emission = [[1, 0, 0], [0, 0.5, 0.5]]
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("problems") / "mine.toml"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_problem(str(path))

    return read


@given(strategies.lists(arms(), min_size=2, max_size=3))
def test_a_written_problem_reads_back(read, written):
    lines = ["rewards = [0, 1]", "pulls = 2"]
    for arm in written:
        lines += [
            "[[arms]]",
            *(f"{key} = {part.tolist()}" for key, part in arm._asdict().items() if part is not None),
        ]
    problem = read("\n".join(lines))
    assert (problem.name, problem.pulls) == ("mine", 2)
    for found, arm in zip(problem.arms, written, strict=True):
        for part, expected in zip(found, arm, strict=True):
            assert part is expected is None or np.allclose(part, expected)


def test_a_file_saved_on_windows(read):
    assert read(("\ufeff" + FILE).replace("\n", "\r\n")).rewards == (-10, 10, 20)


def test_rewards_in_any_order_keep_their_columns(read):
    problem = read(FILE.replace("[-10, 10, 20]", "[20, 10, -10]"))
    np.testing.assert_allclose(problem.arms[1].emission @ problem.rewards, [20, 0])


def test_a_rounded_row_is_normalised(read):
    row = [0.083333] * 12
    problem = read(f"rewards = {list(range(12))}\n[[arms]]\ntransition = [[1]]\nemission = [{row}]")
    np.testing.assert_allclose(problem.arms[0].emission, 1 / 12, rtol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.6, 0.4]", "[0.5, 0.4]", r"arm 2, transition, row 2: .* sum to 0\.9,"),
        ("[0.6, 0.4]", "[1.2, -0.2]", r"arm 2, transition, row 2: -0\.2 is negative"),
        ("[0.6, 0.4]", "[0.6, 0.2, 0.2]", "arm 2, transition, row 2 has 3 entries"),
        ("[0.6, 0.4]", '[0.6, "0.4"]', r"arm 2, transition, row 2: '0\.4' is not a finite number"),
        ("[0.6, 0.4]", "[nan, 0.4]", "arm 2, transition, row 2: nan"),
        ("[0.6, 0.4]", "[true, false]", "arm 2, transition, row 2: True"),
        ("[[0.5, 0.5], [0.6, 0.4]]", "[0.5, 0.5]", "arm 2, transition must be a list of rows"),
        ("[[1, 0, 0], [0, 0.5, 0.5]]", "[[1, 0], [0, 1]]", "arm 2, emission: the shape"),
        ("emission = [[1", "emision = [[1", "arm 2 has an unknown key 'emision'. Did you mean 'emission'"),
        ("emission = [[1", "# [[1", "arm 2 has no 'emission'"),
        ("emission = [[1", "pulls = 2\nemission = [[1", "belongs above the first"),
        ("emission = [[1", "initial = 0\nemission = [[1", "arm 2, initial must be a list"),
        ("emission = [[1", "transition_when_pulled = [[1]]\nemission = [[1", "arm 2, transition_when_pulled"),
        ("rewards = [-10, 10, 20]", "", "has no 'rewards'"),
        ("[-10, 10, 20]", "[10, 10, 20]", "10 more than once"),
        ("[-10, 10, 20]", "[-10, 10, 20]\npulls = 3", "only 2"),
        ("[0.6, 0.4]", "[.6, .4]", "not valid TOML.*line 8"),
    ],
)
def test_mistakes_are_named(read, old, new, message):
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        read(FILE.replace(old, new))


def test_single_brackets_and_other_encodings_are_explained(read):
    with pytest.raises(InputError, match="double brackets"):
        read("rewards = [1]\n[arms]\ntransition = [[1]]\nemission = [[1]]")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(FILE.encode("utf-16"))
