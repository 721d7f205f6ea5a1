# For platforms where pip cannot build PyBullet, such as macOS.
name: robot-td3
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pybullet
  - pip
  - pip:
      - torch==2.16.0
      - --editable=.[train]
