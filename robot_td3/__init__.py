"""Learn TD3 policies in simulation and run them on a real robot, behind a safety layer."""

from robot_td3.registration import register_with_gymnasium

register_with_gymnasium()
