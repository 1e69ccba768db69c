"""Updates the widgets of the Review tab from the session and the database."""

from dataclasses import replace

from PySide6.QtGui import QImage

from studio.dataset.database.id_queries import create_empty_ids
from studio.dataset.records import Image
from studio.review.label_issues.findings import Finding
from studio.review.navigator import Overview
from studio.review.notices import Notice, build_notice
from studio.ui.review.actions import ReviewActions
from studio.ui.review.context import ReviewContext
from studio.ui.review.page import ReviewPage
from studio.ui.review.views.image_cache import Placeholder
from studio.ui.widgets import Throttle, set_combo_items

PANEL_DELAY_MS = 25  # the panels are updated this long after the image
PLAYBACK_PANEL_DELAY_MS = 500
FINDING_ZOOM_FRACTION = 0.2  # of the screen, which leaves the surroundings visible


class ReviewPresenter:
    def __init__(self, context: ReviewContext, page: ReviewPage, commands: ReviewActions) -> None:
        self._context, self._page, self._commands = context, page, commands
        self._session, self._navigator = context.session, context.navigator
        self._panels = Throttle(context.widget, PANEL_DELAY_MS, self._show_panels)
        self._zoomed_finding: tuple[int, Finding | None] | None = None
        self._was_playing = False
        self._update_classes()

    def show_overview(self, overview: Overview) -> None:
        self._context.filter_bar.show_choices(overview.choices)
        self._page.progress.show_counts(overview.status_counts)
        self._commands.conflicts.setIconText(f"Conflicts: {overview.conflict_count:,}")
        self._page.conflicts.setVisible(bool(overview.conflict_count))

    def update_widgets(self) -> None:
        context, session, page, commands = self._context, self._session, self._page, self._commands
        navigator, is_grid_mode = self._navigator, self._navigator.is_crop_mode
        if navigator.mode != "images":
            context.player.pause()
        self._update_classes()
        session.reload(with_findings=navigator.mode == "label_issues" and navigator.is_listed)
        session.grid_selection, session.follows_track = None, commands.keep_zoom.isChecked()
        has_content = bool(len(navigator.pager.box_ids) if is_grid_mode else session.image)
        page.show_mode(navigator.mode, empty=navigator.is_listed and not has_content)
        if navigator.mode == "thumbnails":
            context.image_grid.shows_outlines = not commands.hide_outlines.isChecked()
            context.image_grid.show_current_page(context.tone_controls.tone)
        if is_grid_mode:
            self._show_grid()
        else:
            image_count, position = len(session.cursor.image_ids), session.cursor.position
            page.show_position(
                f"{position + 1:,} of {image_count:,}" * has_content, position, image_count, 10
            )
        if session.image and (not is_grid_mode or context.grid.current_tile):
            self._show_image(session.image)
        else:
            page.notice_bar.show_notice("", "", Notice())
        page.class_list.setCurrentIndex(
            session.selected_boxes[0].class_id if session.selected_boxes else session.drawing_class
        )
        commands.modes[navigator.mode].setChecked(True)
        commands.update_enabled(is_grid_mode, has_content)
        page.clip_panel.update_controls()
        delay_ms = PLAYBACK_PANEL_DELAY_MS if context.player.is_playing else PANEL_DELAY_MS
        if delay_ms != self._panels.interval():  # setting it restarts the timer
            self._panels.setInterval(delay_ms)
        self._panels.schedule()

    def _update_classes(self) -> None:
        """Reload the project's classes and, if they changed (as after an import), update the widgets."""
        if (classes := self._context.project.classes()) != self._context.classes:
            self._context.classes.clear()
            self._context.classes.update(classes)
            self._session.drawing_class = min(self._session.drawing_class, len(classes) - 1)
            set_combo_items(self._page.class_list, list(classes.values()))
            self._commands.set_class_names(classes)

    def _get_qimage(self) -> QImage | Placeholder:
        return (
            decoded_image
            if isinstance(decoded_image := self._context.get_current_image(), Placeholder)
            else decoded_image.qimage
        )

    def _show_grid(self) -> None:
        context, page, grid, pager = self._context, self._page, self._context.grid, self._navigator.pager
        pager.page_size, grid.shows_outlines = grid.page_size, not self._commands.hide_outlines.isChecked()
        grid.show_tiles(
            pager.load_tiles() if self._navigator.is_listed else [],
            context.tone_controls.tone,
            pager.load_next_tiles,
        )
        self._session.grid_selection = [tile.box for tile in grid.get_selected_tiles()]
        box_count, end_index = (
            len(pager.box_ids),
            min(pager.start_index + pager.page_size, len(pager.box_ids)),
        )
        text = f"{pager.start_index + 1:,}–{end_index:,} of {box_count:,}" * bool(box_count)
        page.show_position(text, pager.start_index, box_count, pager.page_size)
        page.side_stack.setCurrentWidget(page.details if grid.current_tile else page.no_tile)

    def _show_image(self, image: Image) -> None:
        canvas, session, finding = self._context.canvas, self._session, self._session.finding
        is_new_finding, self._zoomed_finding = (
            self._zoomed_finding != (image.id, finding),
            (image.id, finding),
        )
        is_playing, qimage = self._context.player.is_playing, self._get_qimage()
        notice = Notice() if is_playing else build_notice(session, image)
        if self._navigator.is_crop_mode:
            notice = replace(notice, text=f"Selected: {len(session.selected_boxes):,}", actions={})
        self._page.notice_bar.show_notice(image.status, image.name, notice)
        # The zoom is kept while a clip plays, and on its last frame.
        canvas.keeps_view, self._was_playing = (
            session.follows_track or is_playing or self._was_playing,
            is_playing,
        )
        for view in (canvas, self._page.details.loupe):
            view.suggested_boxes, view.drawing_class = notice.suggested_boxes, session.drawing_class
            view.shows_outlines = not self._commands.hide_outlines.isChecked()
            view.show_image(image, qimage, session.boxes, session.box)
        if finding and finding.region and is_new_finding:
            canvas.zoom_to(finding.region, FINDING_ZOOM_FRACTION)

    def _show_panels(self) -> None:
        context, navigator, session, page = self._context, self._navigator, self._session, self._page
        if not context.widget.isVisible():
            return
        if navigator.mode == "label_issues":
            queue = session.cursor.image_ids if navigator.is_listed else create_empty_ids()
            page.issues_panel.show_queue(queue, session.cursor.position)
        if session.image and page.details.isVisible() and context.project.find_image(session.image.id):
            page.details.show_image(session.image, self._get_qimage(), session.boxes, session.box)
            neighbours = [] if navigator.is_crop_mode else session.cursor.read_neighbours()
            if page.clip_panel.isVisible():
                page.clip_panel.update_timeline()
            if not context.player.is_playing:  # the player prefetches by itself
                context.image_cache.retain([*map(context.project.file_of, (session.image, *neighbours))])
