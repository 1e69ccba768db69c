"""Downloads the scenery photographs for the transfer benchmarks' `--scenery` option. It measures nothing.

They are openly licensed, come from Debian 12 packages, and show no drone or bird. The output has one
directory for each site, and the packages' copyright files, which credit the photographers.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.support.training_sets import create_parser

# By package: the glob pattern under usr/share, and the names to substitute into it.
PHOTOGRAPHS = {
    "lomiri-wallpapers-16.04": (
        "backgrounds/{}_by_*.jpg",
        "Bridge Picture_1A Wine aitzgorri friends greentock life picosdeeuropa seeding sunset",
    ),
    "mate-backgrounds": ("backgrounds/mate/nature/{}.jpg", "Dune Garden GreenMeadow RainDrops Storm"),
    "palapeli-data": ("palapeli/collection/{}.jpg", "castle-maintenon cincinnati-bridge"),
    "plasma-workspace-wallpapers": (
        "wallpapers/{}/contents/images/2560x1600.jpg",
        "BytheWater ColdRipple ColorfulCups EveningGlow FallenLeaf Grey OneStandsOut Path summer_1am",
    ),
    "tuxpaint-data": (
        "tuxpaint/templates/{}.jpg",
        "burnt_bark cliff corn_maze lighthouse mossy_bark mossy_log mudstone ocean_splash ocean_waves "
        "redwoods_above rocks sheep sun_behind_clouds sun_behind_leaves trees_above trees_at_dusk "
        "wool_mill_machine",
    ),
}
SITE_COUNT = 4


def main() -> None:
    output_directory = create_parser(__doc__).parse_args().working_directory
    with tempfile.TemporaryDirectory() as download_directory:
        subprocess.run(["apt-get", "download", "-qq", *PHOTOGRAPHS], cwd=download_directory, check=True)
        for package_path in Path(download_directory).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package_path, download_directory], check=True)
        data_directory = Path(download_directory, "usr/share")
        photographs = [
            (name, next(data_directory.glob(pattern.format(name))))
            for pattern, names in PHOTOGRAPHS.values()
            for name in names.split()
        ]
        for index, (name, path) in enumerate(photographs):
            site_directory = output_directory / f"scenery-{index % SITE_COUNT + 1}"
            site_directory.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, site_directory / f"{name}.jpg")
        for package in PHOTOGRAPHS:
            shutil.copyfile(
                data_directory / "doc" / package / "copyright", output_directory / f"{package}.copyright"
            )
    print(f"{len(photographs)} photographs in {output_directory}")
