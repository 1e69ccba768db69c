"""The registry of environments. A site's seed determines all of its scenery."""

import numpy as np

from studio.capture.builtin.scenery import rural_environments, urban_environments
from studio.capture.builtin.scenery.scenery import Scenery
from studio.capture.scene.scenario import Site

_ENVIRONMENT_BUILDERS = {
    "CityPark": urban_environments.build_city_park,
    "CityCreator": urban_environments.build_city_creator,
    "Downtown": urban_environments.build_downtown,
    "DynamicCity": urban_environments.build_dynamic_city,
    "RuralAustralia": rural_environments.build_rural_australia,
    "Bridge": rural_environments.build_bridge_site,
    "WildWestTown": rural_environments.build_wild_west_town,
}


def build_scenery(site: Site) -> Scenery:
    return _ENVIRONMENT_BUILDERS[site.environment](np.random.default_rng(site.seed))
