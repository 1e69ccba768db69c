"""The window that shows the manual, offline."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QSignalBlocker, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QKeySequence, QTextCursor, QTextDocument
from PySide6.QtWidgets import (
    QDialog,
    QLineEdit,
    QSplitter,
    QTextBrowser,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from studio.ui.directories import open_directory
from studio.ui.help.pages import get_manual_directory, list_page_paths, load_page, resolve_link
from studio.ui.widgets import create_action, create_row, create_tool_button

_URL_ROLE = Qt.ItemDataRole.UserRole
# Translucent greys suit both themes.
_STYLE_SHEET = """
    table { border-collapse: collapse; margin: 8px 0 }
    th, td { border: 1px solid #888; padding: 4px 8px }
    th { text-align: left }
    th, pre, code { background-color: rgba(128, 128, 128, 0.16) }
    img { max-width: 100% }
    pre { white-space: pre-wrap }
    pre code { background-color: transparent }
    h2, h3 { margin-top: 20px }
"""


class ManualBrowser(QTextBrowser):
    """Shows the manual's pages. Web links and directories open in the system's own applications."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self._page_path = get_manual_directory()
        self.document().setDefaultStyleSheet(_STYLE_SHEET)
        self.document().setDocumentMargin(self.fontMetrics().height())
        self.anchorClicked.connect(self._follow_link)

    def open_url(self, url: QUrl) -> None:
        self.setSource(url, QTextDocument.ResourceType.HtmlResource)

    def loadResource(self, resource_type: int, url: QUrl | str) -> Any:
        url = QUrl(url)
        if resource_type != QTextDocument.ResourceType.ImageResource.value:
            self._page_path = Path(url.toLocalFile())
            return load_page(self._page_path).html
        image, ratio = QImage(resolve_link(self._page_path, url.path())), self.devicePixelRatioF()
        width = round(min(image.width(), self.width() - 4 * self.fontMetrics().height()) * ratio)
        image = image.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
        image.setDevicePixelRatio(ratio)
        return image

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and self.source().isValid():
            self.reload()  # the document stores the colour of links

    def _follow_link(self, url: QUrl) -> None:
        if url.scheme() in ("http", "https"):
            QDesktopServices.openUrl(url)
        elif (path := resolve_link(self._page_path, url.toLocalFile() or url.path())).is_dir():
            open_directory(path)
        else:
            self.open_url(create_page_url(path, url.fragment()))


class ManualWindow(QDialog):
    """The manual, beside its table of contents, which a search filters."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("SimD3 Studio Manual")
        self.browser = browser = ManualBrowser()
        self.search_edit = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.contents = QTreeWidget()
        self.contents.setHeaderHidden(True)
        self.contents.setAccessibleName("Contents")
        self.back_action = create_action(self, "Back", browser.backward, QKeySequence.StandardKey.Back)
        self.back_action.setEnabled(False)
        self.addActions(
            [
                self.back_action,
                create_action(self, "Search", self.search_edit.setFocus, QKeySequence.StandardKey.Find),
            ]
        )
        side_layout = QVBoxLayout(side_panel := QWidget())
        side_layout.setContentsMargins(0, 0, 0, 0)
        side_layout.addLayout(create_row(create_tool_button(self.back_action), self.search_edit))
        side_layout.addWidget(self.contents)
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(side_panel)
        splitter.addWidget(browser)
        splitter.setSizes([16 * self.fontMetrics().height(), 50 * self.fontMetrics().height()])
        splitter.setStretchFactor(1, 1)
        QVBoxLayout(self).addWidget(splitter)
        self.resize(min(76 * self.fontMetrics().height(), parent.width()), round(0.92 * parent.height()))
        browser.backwardAvailable.connect(self.back_action.setEnabled)
        browser.sourceChanged.connect(self._select_current_page)
        self.search_edit.textChanged.connect(self._list_contents)
        self.search_edit.returnPressed.connect(self._open_first_match)
        self.contents.currentItemChanged.connect(self._open_item)
        self._list_contents()

    def show_page(self, name: str) -> None:
        """Show the window, at the page whose path within the manual is `name`."""
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()
        self.browser.open_url(create_page_url(get_manual_directory() / name))
        self.browser.setFocus()

    def _list_contents(self) -> None:
        """List each page's sections or, during a search, those that contain every word of it."""
        words = self.search_edit.text().casefold().split()
        self.contents.clear()
        for page in map(load_page, list_page_paths()):
            sections = [
                section
                for section in page.sections
                if (all(word in section.text.casefold() for word in words) if words else section.level == 2)
            ]
            if sections or not words:
                page_item = QTreeWidgetItem(self.contents, [page.title])
                page_item.setData(0, _URL_ROLE, create_page_url(page.path))
                for section in sections:
                    item = QTreeWidgetItem(page_item, [section.title])
                    item.setData(0, _URL_ROLE, create_page_url(page.path, section.anchor))
                page_item.setExpanded(bool(words))
        if not self.contents.topLevelItemCount():
            QTreeWidgetItem(self.contents, ["No matches"]).setFlags(Qt.ItemFlag.NoItemFlags)

    def _open_first_match(self) -> None:
        if (page_item := self.contents.topLevelItem(0)) and (section_item := page_item.child(0)):
            self.contents.setCurrentItem(section_item)

    def _open_item(self, item: QTreeWidgetItem | None) -> None:
        if item and (url := item.data(0, _URL_ROLE)):
            self.browser.open_url(url)
            self._highlight_matches()

    def _highlight_matches(self) -> None:
        selections = []
        for word in self.search_edit.text().split():
            cursor = QTextCursor()
            while not (cursor := self.browser.document().find(word, cursor)).isNull():
                selection: Any = QTextBrowser.ExtraSelection()
                selection.cursor = cursor
                selection.format.setBackground(self.palette().highlight())
                selection.format.setForeground(self.palette().highlightedText())
                selections.append(selection)
        self.browser.setExtraSelections(selections)

    def _select_current_page(self, url: QUrl) -> None:
        current_item, page_url = self.contents.currentItem(), create_page_url(Path(url.toLocalFile()))
        for item in self.contents.findItems("", Qt.MatchFlag.MatchContains):
            if item.data(0, _URL_ROLE) == page_url and not (current_item and current_item.parent() is item):
                with QSignalBlocker(self.contents):
                    self.contents.setCurrentItem(item)
                item.setExpanded(True)


def create_page_url(path: Path, anchor: str = "") -> QUrl:
    url = QUrl.fromLocalFile(path)
    if anchor:
        url.setFragment(anchor)
    return url
