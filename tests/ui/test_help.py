import re
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QApplication, QMenu

from studio.ui.help.guide import GuideBar
from studio.ui.help.manual_window import ManualWindow
from studio.ui.help.pages import list_page_paths, load_page, resolve_link
from studio.ui.plots import ThemedPlot
from studio.ui.theme import get_theme


def test_every_link_and_image_of_the_manual_resolves():
    for path in list_page_paths():
        for url in map(QUrl, re.findall(r'(?:href|src)="([^"]+)"', load_page(path).html)):
            if not url.scheme():
                target_path = resolve_link(path, url.path())
                assert target_path.exists(), (path.name, url)
                if anchor := url.fragment():
                    assert anchor in [section.anchor for section in load_page(target_path).sections], (
                        path.name,
                        url,
                    )


def test_guide_manual_and_theme(open_review, project, qtbot):
    user, _ = open_review(project)
    window = user.window
    user.click(window.guide.next_button)
    assert (
        window.tabs.currentWidget() is window.dataset_tab and window.guide.step_label.text() == "Step 3 of 5"
    )
    user.click(window.guide.hide_button)
    assert not window.guide.isVisible() and not GuideBar().show_action.isChecked()

    user.press_key(Qt.Key.Key_F1)
    manual = window.findChild(ManualWindow)
    browser = manual.browser
    assert browser.source().fileName() == "datasets.md"
    browser.anchorClicked.emit(QUrl("recovery.md#trash"))
    assert Path(browser.source().toLocalFile()).name == "recovery.md" and browser.verticalScrollBar().value()
    browser.anchorClicked.emit(QUrl("world.md"))
    image = browser.loadResource(QTextDocument.ResourceType.ImageResource.value, QUrl("gallery/birds.jpg"))
    assert 0 < image.width() < browser.width()
    user.click(manual.back_action)
    assert browser.source().fileName() == "recovery.md"
    qtbot.keyClicks(manual.search_edit, "panorama")
    qtbot.keyClick(manual.search_edit, Qt.Key.Key_Return)
    assert manual.isVisible() and browser.extraSelections()[0].cursor.selectedText().lower() == "panorama"

    qtbot.addWidget(plot := ThemedPlot("Loss"))
    system_palette = QApplication.palette()
    system, light, dark = next(
        menu for menu in window.findChildren(QMenu) if menu.title() == "T&heme"
    ).actions()
    for action, is_light in ((dark, False), (light, True)):
        action.trigger()
        QApplication.processEvents()
        colours = window.dataset_tab.palette().window().color(), plot.backgroundBrush().color()
        assert [colour.lightness() > 128 for colour in colours] == [is_light] * 2
    assert get_theme() == "light"
    system.trigger()
    assert QApplication.palette().text() == system_palette.text()
