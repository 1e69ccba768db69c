"""Adding, renaming and merging the classes of a project. Drone and bird keep their names and ids."""

from studio.dataset.class_mapping import EXCLUDED_CLASS, MAX_CLASSES
from studio.dataset.database import classes as class_rows
from studio.dataset.database.class_merges import apply_class_merge, require_no_unfinished_run
from studio.dataset.database.journal_format import MERGE_CLASSES_ACTION
from studio.dataset.database.project import Project
from studio.dataset.files import ParseError
from studio.dataset.formats.parsing import parse_class_name
from studio.dataset.names import fold_case, normalize_class_name
from studio.dataset.records import BIRD
from studio.errors import StudioError
from studio.review.collaboration.handover import get_handover_key
from studio.review.journal import Journal


def add_class(project: Project, name: str) -> str:
    """Add the class `name`, and return a status message."""
    with project.transaction():
        require_no_unfinished_run(project)
        if len(project.classes()) >= MAX_CLASSES:
            raise StudioError(f"The project has reached the limit of {MAX_CLASSES:,} classes.")
        name = _claim_name(project, name, None)
        class_id = class_rows.add_class(project, name)
        _add_alias(project, name, class_id)  # so that it is kept while it has no boxes
    return f"Added the class {name}, with id {class_id}."


def rename_class(project: Project, name: str, new_name: str) -> str:
    """Rename the class `name` to `new_name`, and return a status message. `name` becomes an alias."""
    with project.transaction():
        class_id = _require_editable_class(project, name)
        old_name, new_name = project.classes()[class_id], _claim_name(project, new_name, class_id)
        class_rows.set_class_name(project, class_id, new_name)
        _add_alias(project, old_name, class_id)
    return f"Renamed {old_name} to {new_name}."


def merge_classes(project: Project, name: str, target_name: str, author: str | None = None) -> str:
    """Give the boxes of the class `name` the class `target_name`, and return a status message.

    The class `name` is removed, and its name becomes an alias. The merge is one undo step of `author`.
    """
    with project.transaction():
        class_id, target_id = _require_editable_class(project, name), _require_class(project, target_name)
        classes, box_count = project.classes(), class_rows.count_boxes_by_class(project)[class_id]
        if class_id == target_id:
            raise StudioError(f"{classes[class_id]} cannot be merged into itself. Name another class.")
        entry_id = Journal(project, author).record_entry(MERGE_CLASSES_ACTION, [])
        apply_class_merge(project, entry_id, class_id, target_id)
    return (
        f"Merged {classes[class_id]} into {classes[target_id]}. Boxes changed: {box_count:,}."
        + " The ids of later classes are now one lower." * (class_id + 1 < len(classes))
        + " Undo in Review reverts it."
    )


def _require_class(project: Project, name: str) -> int:
    classes = project.classes()
    class_id = class_rows.find_class_id(project, name.strip())
    # An alias is refused, so that repeating a merge cannot merge its target too.
    if class_id is None or fold_case(classes[class_id]) != fold_case(name.strip()):
        raise StudioError(f"'{name}' is not among this project's classes: {', '.join(classes.values())}.")
    return class_id


def _require_editable_class(project: Project, name: str) -> int:
    if get_handover_key(project):
        raise StudioError("This is a hand-over. Rename or merge classes in the project that it came from.")
    if (class_id := _require_class(project, name)) <= BIRD:
        raise StudioError(
            "The classes drone and bird keep their names and ids, which the simulators and the starter use. "
            "Other classes can be merged into them."
        )
    return class_id


def _claim_name(project: Project, text: str, class_id: int | None) -> str:
    """Return `text` as a name for the class `class_id` (None for a new one), and delete any equal alias.

    Raise `StudioError` if the name is invalid, or may still identify another class.
    """
    try:
        name = parse_class_name(text)
    except ParseError:
        raise StudioError("A class name must have 1 to 200 printable characters.") from None
    if name == EXCLUDED_CLASS:
        raise StudioError(f"'{name}' cannot be a class name, since it excludes a class from an import.")
    if (owner_id := class_rows.find_class_id(project, normalize_class_name(name))) not in (None, class_id):
        owner_name = project.classes()[owner_id or 0]
        if normalize_class_name(name) == fold_case(owner_name):
            raise StudioError(
                f"'{name}' means the existing class {owner_name}. Choose another name, or merge."
            )
        if class_rows.may_refer_to_class_name(project, name):
            raise StudioError(
                f"'{name}' is a former name of {owner_name}, which an import, run or hand-over may use. "
                "Choose another name."
            )
    aliases = class_rows.read_class_aliases(project)
    class_rows.write_class_aliases(
        project, {alias: aliases[alias] for alias in aliases if fold_case(alias) != fold_case(name)}
    )
    return name


def _add_alias(project: Project, name: str, class_id: int) -> None:
    class_rows.write_class_aliases(project, class_rows.read_class_aliases(project) | {name: class_id})
