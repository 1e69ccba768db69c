"""Times the loader of the `studio` package on the path, for `training.loader`.

Each input line has a case, a project directory and a batch count. The reply is the CPU milliseconds per crop.
"""

import sys
import time
from dataclasses import replace
from functools import cache

BATCH_SIZE = 4
IMAGE_COUNT = 96


@cache
def create_dataset(case_name: str, project_directory: str) -> object:
    from studio.dataset.database.project import Project
    from studio.train.config import FINE_TUNING, FROM_SCRATCH, PAPER, TRANSFER
    from studio.train.data.dataset import CropDataset
    from studio.train.data.samples import TrainingSample

    with Project(project_directory) as project:
        samples = [
            TrainingSample(project.file_of(image), project.boxes(image.id), [0, 1])
            for image in project.images()[:IMAGE_COUNT]
        ]
    configs = {"default": FINE_TUNING, "from-scratch": FROM_SCRATCH, "paper": PAPER, "transfer": TRANSFER}
    augmentation = configs[case_name].augmentation
    if case_name in ("default", "transfer"):
        augmentation = replace(augmentation, refinement=0.6)
    return CropDataset(samples, (1920, 1088) if case_name == "paper" else 128, 2, augmentation, True, 10**6)


def main() -> None:
    for line in sys.stdin:
        case_name, project_directory, batch_count = line.split("\t")
        dataset, crop_count = create_dataset(case_name, project_directory), 0
        start_time = time.process_time()
        for _ in range(int(batch_count)):
            crop_count += len(dataset.collate_fn([dataset[index] for index in range(BATCH_SIZE)])["img"])
        print(1000 * (time.process_time() - start_time) / crop_count, flush=True)


if __name__ == "__main__":
    main()
