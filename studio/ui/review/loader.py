"""Background queries for the Review tab's ID lists and counts, and persistence of its position."""

from PySide6.QtCore import QObject, QTimer, Signal

from studio.dataset.database.id_queries import IdArray
from studio.dataset.database.project import Project
from studio.review.navigator import Location, Overview
from studio.ui import settings
from studio.ui.filters import NO_FILTER_TEXTS
from studio.ui.review.context import ReviewContext
from studio.ui.review.jobs import list_model_names
from studio.ui.review.presenter import PANEL_DELAY_MS
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import Throttle

OVERVIEW_DELAY_MS = 700  # so that counting never delays an image
_SETTINGS_KEY = "review"


def load_location(project: Project) -> Location:
    return Location.from_json(settings.get_project_setting(project.directory, _SETTINGS_KEY))


class SelectionLoader(QObject):
    listed = Signal()  # the listing for a new mode or selection has arrived
    overview_loaded = Signal(object)
    models_loaded = Signal(object)

    def __init__(self, context: ReviewContext) -> None:
        super().__init__(context.widget)
        self._context, self._navigator, self._project = context, context.navigator, context.project
        self._listing_query, self._overview_query, self._models_query = (
            BackgroundQuery(context.widget, context.project.directory) for _ in range(3)
        )
        self._overview_throttle = Throttle(context.widget, OVERVIEW_DELAY_MS, self._load_overview)
        self._overview_key: object = None  # the selection and database revision that were last counted
        self._listing_query.result_ready.connect(lambda result: self._apply_listing(*result))
        self._overview_query.result_ready.connect(self.overview_loaded)
        self._models_query.result_ready.connect(self.models_loaded)

    def request_listing(self) -> None:
        location = self._navigator.get_location()
        self._listing_query.submit(lambda project: (location, location.query_ids(project)))

    def request_overview(self) -> None:
        self._overview_throttle.schedule()

    def suspend(self) -> None:
        """Save the review position and invalidate the overview counts.

        Call this when the tab is hidden, since a pending overview is then discarded.
        """
        self._overview_key = None
        self._save_location()

    def _apply_listing(self, location: Location, ids: IdArray) -> None:
        if not self._context.widget.isVisible():
            return
        is_new_listing = self._navigator.apply_listing(location, ids)
        self._context.changed.emit()
        if is_new_listing:
            QTimer.singleShot(PANEL_DELAY_MS, self, self._load_overview)
            self.listed.emit()
        if location.mode == "label_issues":
            self._models_query.submit(list_model_names)

    def _load_overview(self) -> None:
        # Counting before the listing has arrived would slow the listing down.
        if self._context.widget.isVisible() and self._navigator.is_listed:
            selection = self._navigator.selection
            key = selection, self._project.get_revision(), self._project.get_change_count()
            if key != self._overview_key:
                self._overview_key = key
                self._overview_query.submit(
                    lambda project: Overview.load(project, selection, list(NO_FILTER_TEXTS))
                )
            self._save_location()

    def _save_location(self) -> None:
        settings.set_project_setting(
            self._project.directory, _SETTINGS_KEY, self._navigator.get_location().to_json()
        )
