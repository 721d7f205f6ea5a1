"""Running a policy on a robot: clock, control loop, arming and guardian."""
