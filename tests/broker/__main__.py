"""Runs a throwaway broker until it is interrupted."""

import signal
import sys
import threading
from contextlib import suppress

from tests.broker import NoBroker, start_broker


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka. The first start downloads it.", file=sys.stderr)
    try:
        with suppress(KeyboardInterrupt), start_broker() as address:
            print(f"--bus kafka://{address}", flush=True)
            print("Ctrl-C stops it and deletes its data.", file=sys.stderr)
            threading.Event().wait()
    except (NoBroker, RuntimeError) as error:
        sys.exit(str(error))


main()
