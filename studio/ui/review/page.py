"""The layout of the Review tab, and its empty states."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QSlider, QSplitter, QStackedWidget, QToolButton, QVBoxLayout, QWidget

from studio.ui.review.actions import ReviewActions
from studio.ui.review.clip_panel import ClipPanel
from studio.ui.review.context import ReviewContext
from studio.ui.review.panels.details import DetailsPanel
from studio.ui.review.panels.label_issues import LabelIssuesPanel
from studio.ui.review.panels.notice_bar import NoticeBar
from studio.ui.review.panels.progress import ProgressByStatus
from studio.ui.widgets import EmptyState, create_combo_box, create_label, create_row, create_tool_button

_LABEL_ISSUES_HELP = (
    "The search checks the selected images for duplicates, empty or misplaced boxes, wrong classes "
    "and broken tracks. With a model, selected on the left, it also finds objects that have no label."
)
_CROPS_HELP = (
    "Click a crop, or press an arrow, to see it in its image.\n\nDrag to select several, then press a "
    "class's digit, Delete, or Enter to accept.\n\nSpace accepts the whole page."
)


def _highlight_button(button: QToolButton, checked: bool) -> None:
    """Give `button` the palette's highlight colours if `checked`; otherwise reset its palette.

    A dark style would draw checked and unchecked buttons identically.
    """
    palette, current_palette = QPalette(), button.palette()
    if checked:
        palette.setColor(QPalette.ColorRole.Button, current_palette.highlight().color())
        palette.setColor(QPalette.ColorRole.ButtonText, current_palette.highlightedText().color())
    button.setPalette(palette)


class ReviewPage(QWidget):
    def __init__(self, context: ReviewContext, commands: ReviewActions) -> None:
        super().__init__()
        self._context, self._commands = context, commands
        self.class_list = create_combo_box("Class")
        self.class_list.setMinimumContentsLength(4)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.position, self.zoom, self.progress = create_label(), create_label(), ProgressByStatus()
        for text, longest_text in ((self.position, "000,000 of 000,000"), (self.zoom, "0000%")):
            text.setMinimumWidth(self.fontMetrics().horizontalAdvance(longest_text))
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        policy = self.zoom.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.zoom.setSizePolicy(policy)
        for widget in (self.class_list, self.slider):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        box_buttons = [
            create_tool_button(item)
            for item in (commands.tighten, commands.unsure, commands.ignore, commands.delete)
        ]
        for button in box_buttons:
            button.setMinimumWidth(self.fontMetrics().horizontalAdvance(f"i{button.text()}i"))
        (controls := create_row(self.class_list, *box_buttons)).setSpacing(2)
        self.details = DetailsPanel(context.project, context.classes, controls)
        self.clip_panel = ClipPanel(context, commands)
        self.timeline = self.clip_panel.timeline
        self.notice_bar, self.issues_panel = (
            NoticeBar(commands.notice_actions),
            LabelIssuesPanel(context.project, commands.find_issues, context.model_selector),
        )
        self.issues_panel.add_footer(context.view_options.low_scores_box)
        self.conflicts = create_tool_button(commands.conflicts)
        self.conflicts.hide()
        self._build_stacks()
        self._build_layout()
        for button in self.findChildren(QToolButton):
            if button.isCheckable():
                button.toggled.connect(partial(_highlight_button, button))

    def _build_stacks(self) -> None:
        context, search_action, prelabel_action = (
            self._context,
            self._commands.find_issues,
            self._commands.prelabel,
        )
        text = "Nothing passes all of these filters."
        self.no_match = EmptyState("Nothing matches", text, "Clear the filters", context.filters.clear)
        text = "The selected images have no boxes. Draw some, or let a model propose them."
        self.no_boxes = EmptyState("No labels here", text, "Pre-label…", prelabel_action.trigger)
        self.no_issues = EmptyState("", _LABEL_ISSUES_HELP, "Find issues", search_action.trigger)
        for empty_state in (self.no_match, self.no_boxes, self.no_issues):
            empty_state.setFocusProxy(empty_state.button)
        self.no_tile = create_label(_CROPS_HELP, wrap=True)
        self.no_tile.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.no_tile.setMargin(self.fontMetrics().height())
        self.view_stack, self.side_stack = QStackedWidget(), QStackedWidget()
        for item in (
            context.canvas,
            context.grid,
            context.image_grid,
            self.no_match,
            self.no_boxes,
            self.no_issues,
        ):
            self.view_stack.addWidget(item)
        self.side_stack.addWidget(self.details)
        self.side_stack.addWidget(self.no_tile)
        self.side_stack.setFixedWidth(self.details.width())

    def _build_layout(self) -> None:
        context, commands = self._context, self._commands
        (modes := create_row(*map(create_tool_button, commands.modes.values()))).setSpacing(0)
        centre_layout = QVBoxLayout()
        centre_layout.setSpacing(2)
        centre_layout.addLayout(create_row(self.notice_bar, context.view_options))
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self.view_stack)
        splitter.addWidget(self.clip_panel)
        splitter.setCollapsible(0, False)
        splitter.setStretchFactor(0, 1)
        centre_layout.addWidget(splitter, 1)
        edit_buttons = map(
            create_tool_button,
            (commands.accept, commands.reject, commands.mark_empty, commands.undo, commands.redo),
        )
        navigation_widgets = (
            create_tool_button(commands.previous),
            create_tool_button(commands.next),
            self.position,
            self.slider,
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 2)
        layout.setSpacing(4)
        layout.addLayout(create_row(modes, context.filter_bar))
        layout.addLayout(create_row(self.issues_panel, centre_layout, self.side_stack), 1)
        views = context.tone_controls, self.zoom, create_tool_button(commands.shortcuts)
        layout.addLayout(
            create_row(*navigation_widgets, self.progress, self.conflicts, *edit_buttons, *views)
        )

    def show_mode(self, mode: str, empty: bool) -> None:
        context, is_grid_mode = self._context, mode == "crops"
        grids: dict[str, QWidget] = {"crops": context.grid, "thumbnails": context.image_grid}
        widget = grids.get(mode, context.canvas)
        context.view_options.update_controls()
        if empty and mode == "label_issues":
            widget = self.no_issues
        elif empty and is_grid_mode and not context.navigator.selection.has_box_filters:
            widget = self.no_boxes
        elif empty:
            widget = self.no_match
        if widget is self.no_issues:
            self._update_no_issues_page()
        self.issues_panel.setVisible(mode == "label_issues")
        self.clip_panel.setVisible(widget is context.canvas)
        self.zoom.setVisible(widget is context.canvas)
        self.side_stack.setVisible(not empty)
        if not is_grid_mode:
            self.side_stack.setCurrentWidget(self.details)
        if self.view_stack.currentWidget() is not widget:
            self.view_stack.setCurrentWidget(widget)
            self.focus_view()

    def _update_no_issues_page(self) -> None:
        jobs, page = self._context.jobs, self.no_issues
        idle_title = "No label issues were found" if jobs.issue_count == 0 else "No label issues yet"
        page.title_label.setText("Finding label issues…" if jobs.is_searching else idle_title)
        page.button.setEnabled(not jobs.is_searching)

    def focus_view(self) -> None:
        if widget := self.view_stack.currentWidget():
            widget.setFocus()

    def show_position(self, text: str, position: int, count: int, page: int) -> None:
        self.position.setText(text)
        self.slider.blockSignals(True)
        self.slider.setRange(0, max(count - 1, 0))
        self.slider.setPageStep(page)
        self.slider.setValue(position)
        self.slider.blockSignals(False)
