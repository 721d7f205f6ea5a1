"""The bundled robots, and configs from `init`: training, success in both engines, and attacks.

python -m benchmarks.robots [URDF ...]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rigs import call, parser, pick, show
from robot_td3.config import load_config
from robot_td3.evaluation.evaluate import evaluate_hostile
from robot_td3.evaluation.preparation import load_setup
from robot_td3.registration import bundled_robots
from robot_td3.sim.ranges import nominal


def fixed_ranges(table: dict[str, object], path: str = "sim") -> list[str]:
    """Overrides that fix each physical parameter at its median. Starts stay random."""
    overrides = []
    for key, value in table.items():
        if isinstance(value, dict):
            overrides += fixed_ranges(value, f"{path}.{key}")
        elif isinstance(value, tuple) and key not in ("start", "training_start", "training_speed"):
            overrides.append(f"{path}.{key}={nominal(value)}")
    return overrides


def unrandomized(robot: str, out: Path, episodes: int) -> float:
    """Trained on the nominal robot alone, and scored on the config's ranges."""
    sim = load_config(robot).sim
    sets = [*fixed_ranges(sim.model_dump()), "sim.jitter_s=0.0", "sim.lost_readings=0.0"]
    trained = call("train", robot, "--out", out, *(f"--set={each}" for each in sets))
    restore = []
    for path in (each.partition("=")[0] for each in sets):
        value = sim.model_dump(mode="json")
        for key in path.split(".")[1:]:
            value = value[key]
        restore.append(f"--set={path}={value}")
    return call("eval", trained["policy"], "--episodes", episodes, *restore)["success_rate"]


def bundled(robot: str, folder: Path, episodes: int) -> None:
    for seed in range(3):
        trained = call("train", robot, "--out", folder / f"{robot}{seed}", "--seed", seed)
        figures = pick(trained, "process_s")
        for engine in "pybullet", "mujoco":
            scored = call("eval", trained["policy"], "--episodes", episodes, "--engine", engine)
            figures[engine] = pick(scored, "success_rate", "violations", "takeover_episodes")
        show({f"{robot}, seed {seed}": figures})
    show({f"{robot}, unrandomized": unrandomized(robot, folder / f"{robot}-fixed", episodes)})


def from_urdf(urdf: Path, folder: Path) -> None:
    config = call("init", urdf, "--out", folder / "robot.toml")["config"]
    trained = call("train", config, "--out", folder / "run")
    scored = pick(call("eval", trained["policy"]), "success_rate", "mean_return", "violations")
    attacks = evaluate_hostile(load_setup(config), episodes=32)
    scored |= {"random": [attacks["random"].success_rate, attacks["random"].mean_return]}
    crossings = sum(result.violations for result in attacks.values())
    show({urdf.name: pick(trained, "process_s") | scored | {"hostile crossings": crossings}})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("urdfs", nargs="*", type=Path, metavar="URDF")
    arguments.add_argument("--robots", nargs="*", default=bundled_robots())
    arguments.add_argument("--episodes", type=int, default=500)
    chosen = arguments.parse_args()
    with TemporaryDirectory() as folder:
        for robot in chosen.robots:
            bundled(robot, Path(folder), chosen.episodes)
        for index, urdf in enumerate(chosen.urdfs):
            from_urdf(urdf, Path(folder, str(index)))


if __name__ == "__main__":
    main()
