"""A choice among candidates: learn what an hour is worth from the tickets that people pick.

    python examples/choice.py

The data is simulated by this model-written script, in which an hour is worth 15.
"""

from typing import NamedTuple

import numpy as np

from loglinear import MaxEnt
from loglinear.features import joint_template


class Ticket(NamedTuple):
    price: float
    hours: float


@joint_template("ticket")
def ticket(traveller, option):
    """The same weights score every option, so one never seen in training can be scored too."""
    yield "price", option.price * traveller["party"]
    yield "hours", option.hours


def simulate(count, random):
    """Each traveller sees two to five tickets and picks the best, give or take some noise."""
    for _ in range(count):
        party, offered = random.integers(1, 4), random.integers(2, 6)
        options = [Ticket(random.uniform(20, 60), random.uniform(1, 6)) for _ in range(offered)]
        utility = [-0.06 * party * price - 0.9 * hours for price, hours in options]
        yield {"party": party}, options[np.argmax(utility + random.gumbel(size=offered))], options


def main():
    travellers, chosen, offers = zip(*simulate(10_000, np.random.default_rng(0)), strict=True)
    model = MaxEnt([ticket], l2=0).fit(travellers, chosen, candidates=offers)
    print(
        f"an hour is worth {model.weights_['ticket:hours',] / model.weights_['ticket:price',]:.1f}"
    )

    slow, fast = Ticket(price=25, hours=5), Ticket(price=50, hours=2)
    for party in (1, 3):
        (chances,) = model.predict_proba([{"party": party}], candidates=[[slow, fast]])
        print(f"a party of {party} takes the fast train with probability {chances[1]:.2f}")


if __name__ == "__main__":
    main()
