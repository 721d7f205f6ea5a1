"""The two comparisons. Each gives one row a learner, with the best of the settings that it tried."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.peers.cases import ENV_COUNTS, GIVE_UP_S, Table, Trial, our_table, peer_tables
from benchmarks.peers.launcher import Result

Launch = Callable[[Trial], Result]


@dataclass(frozen=True)
class Timing:
    """Medians over the seeds. They are infinite if most seeds had no policy by `limit_s`."""

    settings: str
    seconds: float
    process_s: float
    steps: float
    each_s: list[float]
    limit_s: float


@dataclass(frozen=True)
class Rate:
    envs: int
    steps_per_s: float


def time_to_policy(env: str, peers: Sequence[str], seeds: int, launch: Launch) -> dict[str, Timing]:
    timings = {"ours": _race("ours", env, "default", our_table(env), seeds, GIVE_UP_S[env], launch)}
    for peer in peers:
        (name, table), *others = peer_tables(env).items()
        timings[peer] = _race(peer, env, name, table, seeds, GIVE_UP_S[env], launch)
        for name, table in others:
            # Other settings matter only if they beat every peer so far. A first seed far off that ends them.
            best_s = min(timing.seconds for key, timing in timings.items() if key != "ours")
            limit_s = min(GIVE_UP_S[env], 1.25 * best_s)
            timing = _race(peer, env, name, table, seeds, limit_s, launch, screened=True)
            timings[peer] = min(timings[peer], timing, key=lambda timing: timing.seconds)
    return timings


def _race(
    learner: str,
    env: str,
    name: str,
    table: Table | None,
    seeds: int,
    limit_s: float,
    launch: Launch,
    screened: bool = False,
) -> Timing:
    results: list[Result] = []
    while len(results) < seeds and sum(not result.reached for result in results) <= seeds // 2:
        results.append(launch(Trial(learner, env, table, len(results), limit_s, until_policy=True)))
        if screened and not results[0].reached:
            break

    def each(figure: str) -> list[float]:
        return [getattr(result, figure) if result.reached else math.inf for result in results]

    medians = (median(each(figure)) for figure in ("seconds", "process_s", "steps"))
    return Timing(name, *medians, each("seconds"), limit_s)


def equal_work(
    env: str, table: Table, peers: Sequence[str], seconds: float, launch: Launch
) -> dict[str, Rate]:
    def rate(learner: str, envs: int) -> Rate:
        result = launch(Trial(learner, env, table | {"envs": envs}, 0, seconds, until_policy=False))
        return Rate(envs, result.steps / result.seconds)

    return {
        learner: max((rate(learner, envs) for envs in counts), key=lambda rate: rate.steps_per_s)
        for learner, counts in ENV_COUNTS.items()
        if learner in ("ours", *peers)
    }
