import pytest

from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import add_source, rename_source
from studio.errors import StudioError
from tests.samples import add_layout


def test_former_names_still_select_the_source(project, simd3):
    add_layout(project, "take1", 2)
    add_layout(project, "take2", 3)
    assert "Renamed take1 to foggy-harbour" in simd3("rename", project.directory, "take1", "foggy harbour")
    simd3("rename", project.directory, "foggy-harbour", "harbour")
    for name in ("take1", "foggy-harbour", "harbour"):
        assert len(project.images(Selection(sources=(name,)))) == 2
        assert Selection(sources=(name,)).resolve_names(project.db).sources == ("harbour",)
    assert all(project.file_of(image).is_file() for image in project.images())
    assert add_source(project, "campaign", "foggy-harbour", {}).name == "foggy-harbour-2"
    assert "Renamed harbour to take1" in simd3("rename", project.directory, "harbour", "take1")


def test_name_of_another_source_is_rejected(project):
    rename_source(project, add_layout(project, "take1"), "harbour")
    source = add_layout(project, "take2")
    for name in ("Harbour", "take1"):
        with pytest.raises(StudioError, match="refers to the source harbour"):
            rename_source(project, source, name)
    with pytest.raises(StudioError, match="must contain a letter"):
        rename_source(project, source, "??")
