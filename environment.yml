# For platforms where pip cannot build PyBullet, such as macOS.
name: robot-td3
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pybullet
  - pip
  - pip:
      - torch==2.13.0
      - --editable=.[train]
