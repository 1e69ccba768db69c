from contextlib import closing

import pytest

from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import SimulatorSpec


@pytest.fixture(scope="module")
def pipeline():
    with closing(SimulatorSpec().open()) as simulator:
        yield CapturePipeline(simulator)
