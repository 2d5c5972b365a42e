"""The script that an agent runs for each job: `supervisor.py FOLDER CONTROL_DESCRIPTOR`, with the order on stdin."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[2]))  # It runs isolated, with only the standard library on its path.
    from muster.agent.supervision.watch import main

    main()
