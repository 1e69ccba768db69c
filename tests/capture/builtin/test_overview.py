import numpy as np

from studio.capture.scene.conditions import Conditions
from tests.samples import make_small_plan


def test_overview_does_not_depend_on_the_light(pipeline):
    scenario, overviews = make_small_plan().sample_scenario(0, 0, environment="CityPark"), []
    for hour in (4, 12):
        pipeline.simulator.load(scenario.replace(conditions=Conditions(hour=hour)))
        overviews.append(pipeline.simulator.render_overview(60, 64).pixels)
    assert overviews[0].std() > 5 and np.array_equal(*overviews)
