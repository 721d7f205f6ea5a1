"""Where the time of one update goes, with no env, in the equal-work cases of `benchmarks.peers`."""

import argparse
import timeit
from collections.abc import Callable
from contextlib import closing
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.peers.cases import CHEETAH, EQUAL_WORK
from robot_td3.train_settings import TrainSettings
from robot_td3.training.engines import Plan
from robot_td3.training.learner import Learner
from robot_td3.training.transitions import Layout

CYCLES = 8
# For each update: three target passes, three products for each of two critics, and half of the actor's five.
PASSES = 11.5


def best_us(function: Callable[[], object]) -> float:
    return 1e6 * min(timeit.repeat(function, number=1, repeat=15))


def update_us(settings: TrainSettings, layout: Layout, plan: Plan) -> float:
    learner = Learner(settings, layout, plan, seed=0)
    learner.remember(np.random.default_rng(0).uniform(0, 0.5, (1000, layout.width)).astype(np.float32))
    batches = learner.draw(CYCLES, 0, 0)
    with closing(learner.engine) as engine:
        return best_us(lambda: (engine.start(batches), engine.finish())) / (CYCLES * settings.policy_delay)


def products_us(settings: TrainSettings, layout: Layout) -> float:
    """The hidden layers' multiplications alone, at the rate of a large float32 product on one core."""
    widths = [layout.reward_column, *settings.critic_layers]
    multiplications = PASSES * settings.batch_size * sum(a * b for a, b in pairwise(widths))
    large = np.random.default_rng(0).random((512, 512), np.float32)
    with threadpool_limits(1):
        return multiplications * best_us(lambda: large @ large) / 512**3


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.update", description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    for case, (env, table) in EQUAL_WORK.items():
        settings, layout = (
            TrainSettings.model_validate(table),
            Layout(26, 6) if env == CHEETAH else Layout(3, 1),
        )
        plan = Plan.choose(settings, device)
        torch.set_num_threads(plan.threads if plan.dtype == torch.bfloat16 else 1)
        tiny = settings.model_copy(update={"actor_layers": (2, 2), "critic_layers": (2, 2), "batch_size": 2})
        print(
            f"{case}: {update_us(settings, layout, plan):.0f} µs an update on {plan.threads} thread(s); "
            f"products alone {products_us(settings, layout) / plan.threads:.0f} µs; "
            f"the same operations on almost no data {update_us(tiny, layout, plan):.0f} µs"
        )


if __name__ == "__main__":
    main()
