import json

from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget import codec
from pytest_thinkbudget.budgets import Budget, as_budget, in_turn, parse_budgets

spellings = st.integers(0, 10**7) | st.just("unlimited")


@given(st.lists(spellings))
def test_budgets_are_stored_as_spelt_and_sort_by_size(plain):
    budgets = codec.decoder(list[Budget]).decode(json.dumps(plain))
    assert budgets == plain == json.loads(codec.encode(budgets))
    assert [type(budget.plain) for budget in budgets] == list(map(type, plain))
    numbers = sorted(each for each in plain if each != "unlimited")
    assert sorted(budgets) == numbers + ["unlimited"] * plain.count("unlimited")


def test_a_users_policy_can_treat_one_as_a_number():
    budget = as_budget("256")
    assert (budget * 2, f"{budget}", {256: "found"}[budget]) == (512, "256", "found")
    assert 255 < budget < 256.5 < as_budget("unlimited")


def test_a_ladder_names_its_unit_once():
    words = "no thought, then 512 tokens of thought, then 1,024, then no limit"
    assert in_turn(parse_budgets("off,512,1024,unlimited")) == words
