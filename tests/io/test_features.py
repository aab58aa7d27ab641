import numpy as np
import pandas as pd
import pytest

from tseetc import InputError, LimitError, read_features, read_log

CLEAN = "arm,age,clinic,smokes\na,30.5,north,yes\nb,41,south,no\nc,52,north,no\n"
NUMBERS = [[30.5, 0, 1], [41, 1, 0], [52, 0, 0]]


def read(tmp_path, text, reader=read_features, **options):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return reader(tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "Total,123.5,,1\nAverage:,41.2,,0.33\n",
        "Patients\n\nARM;age;clinic;smokes\na;30,5;north;TRUE\n;;;\nb;41;south;FALSE\nc;52;North ;false\n",
        ",arm,age,clinic,smokes,country\n0,c,52,north,0,NL\n1,a,30.5,north,1,NL\n2,b,41,south,0,NL\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_numbers(tmp_path, text):
    features = read(tmp_path, text)
    assert features.names == ["age", "clinic=south", "smokes"]
    assert features.of("abc").tolist() == NUMBERS


def test_a_row_named_total_is_an_arm_if_others_follow_it(tmp_path):
    assert read(tmp_path, CLEAN.replace("b,", "Total,")).of(["a", "Total", "c"]).tolist() == NUMBERS


def test_a_data_frame_may_have_the_arms_as_its_index():
    frame = pd.DataFrame({"age": [30.0, np.nan, 50.0], "clinic": ["x", None, "x"]}, index=list("abc"))
    features = read_features(frame)
    assert features.names == ["age", "age=blank", "clinic=blank"]
    assert features.of("ab").tolist() == [[30, 0, 0], [40, 1, 1]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (CLEAN + "a,1,north,no\n", "line 5: 'a' in column 'arm' has a second row"),
        (CLEAN + "d,old,north,no\n", "line 5: 'old' in column 'age' is not a number"),
        (CLEAN.replace("arm", "id"), "no column 'arm' of arm names"),
        ("arm,age\n", "has no rows"),
    ],
)
def test_mistakes_are_named(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, text)


def test_names_are_not_taken_for_a_category():
    with pytest.raises(LimitError, match="'name' has 6 different words"):
        read_features({"arm": list("abcdef"), "name": list("uvwxyz")})


def test_a_later_arm_is_encoded_like_the_others(tmp_path):
    features = read(tmp_path, CLEAN)
    assert features.with_arm("d", {"Age": 41, "clinic": "SOUTH", "smokes": "no"}).of("d").tolist() == [
        NUMBERS[1]
    ]
    with pytest.raises(InputError, match="one of north, south, not 'east'"):
        features.with_arm("d", {"age": 41, "clinic": "east", "smokes": False})


CALLS = "time,arm,reward,called\n0,a,1,0\n0,b,,yes\n1,a,,0\n1,b,0,1\n"


def test_actions_tell_looks_from_pulls_and_keep_a_pull_that_showed_nothing(tmp_path):
    log = read(tmp_path, CALLS, read_log, action="called")
    assert (log.times.tolist(), log.pulled.tolist(), log.is_open) == ([0, 0, 1], [False, True, True], False)
    np.testing.assert_array_equal(log.rewards, [1, np.nan, 0])
    assert read(tmp_path, CALLS + "2,a,1,\n2,b,0,\n", read_log, action="called").is_open


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("2,a,1,2\n", "line 6: '2' .* is not an action"),
        ("2,a,1,\n2,b,0,1\n", "line 6: .* last time's may all be blank"),
    ],
)
def test_a_wrong_action_is_named(tmp_path, rows, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, CALLS + rows, read_log, action="called")
