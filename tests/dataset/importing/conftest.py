import pytest

from studio.dataset.importing.importer import ImportOptions, import_dataset
from tests.samples import write_files


@pytest.fixture
def import_files(project, tmp_path):
    """Return a function that adds `files` to the dataset directory and imports it with `options`."""

    def write_and_import(files, **options):
        return import_dataset(project, write_files(tmp_path / "dåta set", files), ImportOptions(**options))

    return write_and_import
