"""Print the events of a video file, an RTSP or HTTP stream, or a camera number: example.py SOURCE."""

import json
import sys
from pathlib import Path

from studio.inference.standalone import StandaloneModel

model = StandaloneModel(Path(__file__).parent)
for event in model.watch(sys.argv[1]):
    print(json.dumps(event), flush=True)
