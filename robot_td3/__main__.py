"""`python -m robot_td3` is the `robot-td3` command."""

import sys

from robot_td3.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
