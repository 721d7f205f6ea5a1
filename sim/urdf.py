"""The kinematics and inertia in a URDF. Needs no physics engine."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

MAX_LINKS = 100  # PyBullet holds 128 links in a body.
JOINT_KINDS = ("fixed", "revolute", "continuous", "prismatic")

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Link:
    """A link, with the joint that carries it. `parent` indexes the list of links; -1 is the fixed base."""

    name: str
    joint: str
    kind: str
    parent: int
    xyz: Floats
    rpy: Floats
    axis: Floats
    mass_kg: float
    centre_m: Floats
    inertia: Floats
    """About the centre of mass, along the link's axes."""

    @property
    def moves(self) -> bool:
        return self.kind != "fixed"

    def principal_axes(self) -> tuple[list[float], list[float]]:
        """The principal moments, and the quaternion (x, y, z, w) of their axes."""
        if not (self.inertia - np.diag(self.inertia.diagonal())).any():
            return self.inertia.diagonal().tolist(), [0.0, 0.0, 0.0, 1.0]
        from scipy.spatial.transform import Rotation  # A quarter of a second, which most robots never need.

        moments, axes = np.linalg.eigh(self.inertia)
        return moments.tolist(), Rotation.from_matrix(axes * np.linalg.det(axes)).as_quat().tolist()


def parse_urdf(text: str) -> list[Link]:
    """Return every link but the base, depth first. Raises ValueError for what would falsify the physics."""
    try:
        robot = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"the URDF is not valid XML: {error}") from error
    elements = {link.get("name", ""): link for link in robot.findall("link")}
    joints = robot.findall("joint")
    if not 0 < len(joints) <= MAX_LINKS:
        raise ValueError(f"the URDF must have 1 to {MAX_LINKS} joints, and has {len(joints)}")
    children = [_end(joint, "child", elements) for joint in joints]
    roots = [name for name in elements if name not in children]
    names = {joint.get("name") for joint in joints}
    if len(roots) != 1 or not len(set(children)) == len(names) == len(joints):
        raise ValueError("the URDF's links must form one tree, with a distinct name for each joint")

    links: list[Link] = []

    def add_children(name: str, index: int) -> None:
        for joint, child in zip(joints, children, strict=True):
            if _end(joint, "parent", elements) == name:
                links.append(_link(joint, elements[child], index))
                add_children(child, len(links) - 1)

    add_children(roots[0], -1)
    if len(links) != len(joints):
        raise ValueError("the URDF's joints form a loop")
    return links


def _end(joint: ElementTree.Element, end: str, links: dict[str, ElementTree.Element]) -> str:
    element = joint.find(end)
    name = None if element is None else element.get("link")
    if name is None or name not in links:
        raise ValueError(f"the {end} of the URDF's joint {joint.get('name')!r} is not one of its links")
    return name


def _link(joint: ElementTree.Element, link: ElementTree.Element, parent: int) -> Link:
    name, joint_name, kind = link.get("name", ""), joint.get("name", ""), joint.get("type", "")
    if kind not in JOINT_KINDS or joint.find("mimic") is not None:
        raise ValueError(f"the URDF's joint {joint_name!r} must be {', '.join(JOINT_KINDS)}, with no <mimic>")
    mass_kg = float(_numbers(link, "inertial/mass", "value", "0")[0])
    entries = ("xx", "xy", "xz", "xy", "yy", "yz", "xz", "yz", "zz")
    inertia = np.reshape([_numbers(link, "inertial/inertia", f"i{axes}", "0") for axes in entries], (3, 3))
    smallest = min(mass_kg, np.linalg.eigvalsh(inertia)[0])
    if smallest < -1e-12 or (kind != "fixed" and (mass_kg <= 0 or not inertia.any())):
        raise ValueError(f"the URDF's link {name!r} needs an <inertial> with a positive mass and inertia")
    axis = _numbers(joint, "axis", "xyz", "1 0 0")
    if kind != "fixed" and not axis.any():
        raise ValueError(f"the axis of the URDF's joint {joint_name!r} has no length")
    turn = rotation(*_numbers(link, "inertial/origin", "rpy", "0 0 0"))
    return Link(
        name=name,
        joint=joint_name,
        kind=kind,
        parent=parent,
        xyz=_numbers(joint, "origin", "xyz", "0 0 0"),
        rpy=_numbers(joint, "origin", "rpy", "0 0 0"),
        axis=axis / (np.linalg.norm(axis) or 1.0),
        mass_kg=mass_kg,
        centre_m=_numbers(link, "inertial/origin", "xyz", "0 0 0"),
        inertia=turn @ inertia @ turn.T,
    )


def _numbers(owner: ElementTree.Element, path: str, attribute: str, default: str) -> Floats:
    element = owner.find(path)
    text = default if element is None else element.get(attribute, default)
    count = len(default.split())
    try:
        values = np.array(text.split(), dtype=np.float64)
    except ValueError:
        values = np.array([])
    if values.size != count or not np.isfinite(values).all():
        raise ValueError(
            f"in the URDF's {owner.tag} {owner.get('name')!r}, {path} {attribute}={text!r:.40} "
            f"must be {count} finite number(s)"
        )
    return values


def rotation(roll: float, pitch: float, yaw: float) -> Floats:
    cr, sr, cp, sp, cy, sy = (f(angle) for angle in (roll, pitch, yaw) for f in (math.cos, math.sin))
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )
