"""Learn TD3 policies in simulation and run them on a real robot, behind a safety layer."""
