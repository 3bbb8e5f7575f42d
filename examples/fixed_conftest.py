import pytest
from shop import till


@pytest.fixture(autouse=True)
def card_till():
    till.set_smallest_coin(1)
