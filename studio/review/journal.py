"""The append-only record of every manual change. Undo and redo append entries of their own."""

import getpass
import os
from collections.abc import Sequence
from itertools import takewhile

from studio.dataset.database.class_merges import replay_class_merge
from studio.dataset.database.handovers import enable_immediate_checkpoints
from studio.dataset.database.journal import (
    ChangeRow,
    EntryState,
    clear_redo_stack,
    count_entry_changes,
    insert_changes,
    insert_entry,
    iterate_stack,
    list_entry_changes,
    set_entry_states,
    write_state,
)
from studio.dataset.database.journal_format import (
    MERGE_CLASSES_ACTION,
    ChangeValue,
    CorruptJournalError,
    encode_attribution,
    encode_state,
)
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.review.changes import Change, ChangeTarget, read_current_states

ANNOTATOR_SETTING = "annotator"  # the name that a hand-over was made for
NUDGE_ACTION = "nudge box"  # consecutive nudges of one box are undone together


def get_default_author(project: Project) -> str:
    return os.environ.get("SIMD3_AUTHOR") or project.get_setting(ANNOTATOR_SETTING) or getpass.getuser()


class Journal:
    """One author's view of the journal. Undo never reverts another author's edit."""

    def __init__(self, project: Project, author: str | None = None) -> None:
        self.project = project
        self.author = author or get_default_author(project)
        if project.get_setting(ANNOTATOR_SETTING):
            # A hand-over's project.db may be sent back alone, so edits must not stay in the write-ahead log.
            enable_immediate_checkpoints(project)

    def record_changes(self, action: str, changes: Sequence[Change]) -> int:
        """Apply and commit `changes` as one undo step named `action`.

        Changes with equal `before` and `after` are dropped. Return the number of remaining changes.
        """
        if changes := [change for change in changes if change.before != change.after]:
            self.record_entry(action, changes)
        return len(changes)

    def record_entry(self, action: str, changes: Sequence[Change]) -> int:
        """Apply and commit `changes` as one undo step named `action`, and return the journal entry id.

        Unlike `record_changes`, this also stores changes with equal `before` and `after`.
        """
        with self.project.transaction():
            clear_redo_stack(self.project, self.author)
            return self._append_entry(action, "done", changes)

    def get_undo_action(self) -> str | None:
        """Return the name of the edit that `undo` would revert, or None if the undo stack is empty."""
        return self._peek_step(is_undo=True)[1]

    def get_redo_action(self) -> str | None:
        return self._peek_step(is_undo=False)[1]

    def is_step_larger_than(self, change_count: int, is_undo: bool) -> bool:
        """Return whether the next undo or redo may write more than `change_count` boxes and statuses."""
        entry_ids, action = self._peek_step(is_undo)
        return action == MERGE_CLASSES_ACTION or count_entry_changes(self.project, entry_ids) > change_count

    def undo(self) -> list[Change]:
        """Revert this author's last edit, and return the inverse changes that were applied."""
        return self._replay_step(is_undo=True)

    def redo(self) -> list[Change]:
        return self._replay_step(is_undo=False)

    def _peek_step(self, is_undo: bool) -> tuple[list[int], str | None]:
        """Return the entry ids and the action of the step on top of the undo or redo stack."""
        entries = iterate_stack(self.project, self.author, is_undo)
        if not (top_entry := next(entries, None)):
            return [], None
        nudges = takewhile(
            lambda entry: (
                entry.action == top_entry.action == NUDGE_ACTION and entry.box_id == top_entry.box_id
            ),
            entries,
        )
        return [entry.entry_id for entry in (top_entry, *nudges)], top_entry.action

    def _replay_step(self, is_undo: bool) -> list[Change]:
        project = self.project
        verb: EntryState = "undo" if is_undo else "redo"
        with project.transaction():
            entry_ids, action = self._peek_step(is_undo)
            if not entry_ids:
                return []
            try:
                changes = [Change.from_row(*row) for row in list_entry_changes(project, entry_ids)]
            except CorruptJournalError as error:
                cause = f"its journal entry is damaged ({error.cause}). Run `simd3 check`"
            else:
                if is_undo:
                    changes = [change.invert() for change in reversed(changes)]
                if (
                    replay_class_merge(project, entry_ids[0], is_undo)
                    if action == MERGE_CLASSES_ACTION
                    else self._matches_current_states(changes)
                ):
                    set_entry_states(project, entry_ids, "undone" if is_undo else "done")
                    self._append_entry(f"{verb.capitalize()} {action}", verb, changes)
                    return changes
                cause = "someone else has changed it since"
            # Remove the step from the stack, so that the steps below it stay reachable.
            set_entry_states(project, entry_ids, "kept" if is_undo else "dropped")
        raise StudioError(f"Cannot {verb} '{action}': {cause}.")

    def _matches_current_states(self, changes: Sequence[Change]) -> bool:
        expected_states: dict[ChangeTarget, ChangeValue] = {}
        for change in changes:
            if change.before != change.after:
                expected_states.setdefault(change.target, change.before)
        return read_current_states(self.project, expected_states) == expected_states

    def _append_entry(self, action: str, state: EntryState, changes: Sequence[Change]) -> int:
        entry_id, rows = insert_entry(self.project, self.author, action, state), []
        for change in changes:
            if change.before != change.after:
                write_state(self.project, *change.target, change.after)
            row = ChangeRow(*change.target, encode_state(change.before), encode_state(change.after))
            rows.append((row, encode_attribution(change.attribution) if change.attribution else None))
        insert_changes(self.project, entry_id, rows)
        return entry_id
