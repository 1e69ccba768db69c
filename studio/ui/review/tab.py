"""The Review tab, which creates its components and connects their signals."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QTimer, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedLayout

from studio.dataset.database.project import Project
from studio.review.navigator import Mode
from studio.review.track_commands import TrackCommands
from studio.ui.review.actions import ReviewActions
from studio.ui.review.context import ReviewContext
from studio.ui.review.dialog_commands import DialogCommands
from studio.ui.review.loader import SelectionLoader, load_location
from studio.ui.review.page import ReviewPage
from studio.ui.review.presenter import ReviewPresenter
from studio.ui.review.view_commands import ViewCommands
from studio.ui.tab import Tab
from studio.ui.tasks import TaskBar

if TYPE_CHECKING:
    from studio.evaluation.metrics.errors import DetectionError


class ReviewTab(Tab):
    listed = Signal()

    def __init__(self, project: Project, tasks: TaskBar) -> None:
        super().__init__()
        start = load_location(project)
        self._context = context = ReviewContext(self, project, tasks, start)
        self.project, self.navigator, self.image_cursor = project, context.navigator, context.session.cursor
        self.canvas, self.grid = context.canvas, context.grid
        self.image_grid, self.view_options = context.image_grid, context.view_options
        self.filter_bar, self.filters = context.filter_bar, context.filters
        self._view_commands = ViewCommands(context)
        self._dialog_commands = DialogCommands(context, self._view_commands)
        self.commands = ReviewActions(context, self._view_commands, self._dialog_commands)
        self.page, self.no_images = ReviewPage(context, self.commands), self.create_no_images_page()
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.page)
        self._stack.addWidget(self.no_images)
        self._presenter, self._loader = (
            ReviewPresenter(context, self.page, self.commands),
            SelectionLoader(context),
        )
        self.filters.set_selection(start.selection)
        self._connect_updates()
        self._connect_views()
        self._connect_panels()
        self.commands.update_enabled(False, False)

    def set_mode(self, mode: Mode) -> None:
        self._view_commands.set_mode(mode)

    def find_label_issues(self) -> None:
        self._view_commands.find_label_issues()

    def show_detection_error(self, error: "DetectionError") -> None:
        self._view_commands.open_detection_error(error)

    def refresh(self) -> None:
        self._loader.request_listing()
        self._update_widgets()

    def release_resources(self) -> None:
        self._context.player.pause()
        self._context.image_cache.close()
        for view in (self.grid, self.image_grid, self.page.details):
            view.thumbnails.close()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.page.focus_view()

    def hideEvent(self, event: QHideEvent) -> None:
        self.commands.update_enabled(False, False)
        self._context.player.pause()
        self._loader.suspend()

    def _connect_updates(self) -> None:
        context, loader = self._context, self._loader
        context.listing_requested.connect(self.refresh)
        for change_signal in (
            context.changed,
            context.tone_controls.changed,
            context.jobs.changed,
            context.player.changed,
            context.image_cache.loaded,
        ):
            change_signal.connect(self._update_widgets)
        loader.listed.connect(self.listed)
        loader.overview_loaded.connect(self._presenter.show_overview)
        loader.models_loaded.connect(context.model_selector.show_models)
        context.jobs.search_finished.connect(lambda: self.navigator.restart_label_issues())
        context.jobs.conflicts_found.connect(self._dialog_commands.show_conflicts)

    def _connect_views(self) -> None:
        context, canvas, grid, loupe = self._context, self.canvas, self.grid, self.page.details.loupe
        make_slot, box_commands = context.make_slot, context.box_commands
        for view in (canvas, loupe):
            view.selected.connect(make_slot(self._select_box))
            view.drawn.connect(make_slot(box_commands.draw_box))
            view.moved.connect(make_slot(box_commands.move_box))
        self.view_options.predictions.attach_canvases(canvas, loupe)
        for menu_signal in (canvas.menu_requested, loupe.menu_requested, grid.menu_requested):
            menu_signal.connect(self._show_context_menu)
        for step_signal in (canvas.stepped, grid.page_stepped, self.image_grid.page_stepped):
            step_signal.connect(make_slot(self.navigator.move_by))
        canvas.nudged.connect(make_slot(box_commands.nudge_box))
        canvas.hovered.connect(loupe.centre_on_pointer)
        canvas.zoomed.connect(
            lambda: self.page.zoom.setText(f"{canvas.viewport.zoom:.0%}" * bool(canvas.image))
        )
        grid.selected.connect(make_slot(self._view_commands.open_current_tile))
        self.image_grid.selected.connect(make_slot(self._view_commands.open_current_thumbnail))
        for tile_grid in (grid, self.image_grid):
            tile_grid.opened.connect(make_slot(lambda: self.set_mode("images")))
            tile_grid.layout_changed.connect(lambda: QTimer.singleShot(0, self, self._update_widgets))
        timeline = self.page.timeline
        timeline.selected.connect(make_slot(context.session.open_image))
        timeline.range_extended.connect(make_slot(context.session.extend_range))
        timeline.mark_toggled.connect(
            make_slot(partial(context.run_track_command, TrackCommands.toggle_mark))
        )

    def _connect_panels(self) -> None:
        context, page, make_slot = self._context, self.page, self._context.make_slot

        def zoom_to_box(box_id: int) -> None:
            self._view_commands.select_and_zoom(lambda: context.session.select_box(box_id))

        self.filters.changed.connect(lambda: self.navigator.set_selection(self.filters.get_selection()))
        self.filters.changed.connect(context.player.pause)
        self.filters.changed.connect(page.focus_view)
        for position_signal in (page.slider.valueChanged, page.issues_panel.selected):
            position_signal.connect(make_slot(self.navigator.go_to))
        # Class ids are consecutive from 0, so an index in the list is a class id.
        page.class_list.activated.connect(make_slot(context.box_commands.set_class))
        page.details.box_selected.connect(make_slot(zoom_to_box))
        page.details.image_selected.connect(make_slot(self.navigator.open_image))

    def _select_box(self, box_id: int | None) -> None:
        if box_id is None:
            self._context.session.clear_selection()
        else:
            self._context.session.select_box(box_id)

    def _show_context_menu(self, point: QPoint) -> None:
        menu = self.commands.build_context_menu()
        menu.aboutToHide.connect(menu.deleteLater)
        menu.popup(point)

    def _update_widgets(self) -> None:
        if self.isVisible():
            self._stack.setCurrentWidget(self.page if self.project.has_images() else self.no_images)
            self._presenter.update_widgets()
            self._loader.request_overview()
