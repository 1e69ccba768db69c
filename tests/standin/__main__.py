"""Run a stand-in on loopback until it is killed: python -m tests.standin DIALECT SETTINGS.json"""

import argparse
import threading
from pathlib import Path

from tests.standin.server import FakeAirSimServer
from tests.standin.wire import DIALECTS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dialect", choices=DIALECTS)
parser.add_argument("settings", type=Path)
parser.add_argument("--port", type=int, default=41451, help="0 for any free one")
parser.add_argument("--seconds-per-rig-frame", type=float, default=0, help="for twelve full-HD images")
parser.add_argument("--level", choices=("Plain", "Blocks"), default="Plain", help="Blocks has no targets")
options = parser.parse_args()
server = FakeAirSimServer(options.dialect, options.settings.read_text(), options.port, options.level)
server.seconds_per_pixel = options.seconds_per_rig_frame / (12 * 1920 * 1080)
print(server.port, flush=True)
threading.Event().wait()
