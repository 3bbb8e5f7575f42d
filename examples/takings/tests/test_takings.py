from threading import Thread

from shop.takings import Takings


def test_two_tills():
    takings = Takings()
    tills = [Thread(target=takings.add, args=[cents]) for cents in (100, 250)]
    for till in tills:
        till.start()
    for till in tills:
        till.join()
    assert takings.total == 350
