"""The application's colour theme: the system's, light or dark."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup, QColor, QPalette
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from studio.ui.settings import get_settings
from studio.ui.widgets import create_action

_SETTING_KEY = "theme"
_COLOUR_SCHEMES = {
    "system": Qt.ColorScheme.Unknown,
    "light": Qt.ColorScheme.Light,
    "dark": Qt.ColorScheme.Dark,
}
_Role = QPalette.ColorRole
# The (light, dark) colours of each role. Without a desktop's theme plugin, Qt ignores the colour scheme.
_COLOURS = {
    (_Role.Window,): ("#efefef", "#383b41"),
    (_Role.Button,): ("#efefef", "#35383e"),
    (_Role.Base,): ("#ffffff", "#1e2023"),
    (_Role.AlternateBase,): ("#f5f5f5", "#26282c"),
    (_Role.WindowText, _Role.Text, _Role.ButtonText): ("#16181c", "#e6e7ea"),
    (_Role.PlaceholderText,): ("#6b6e75", "#9a9ea6"),
    (_Role.Highlight, _Role.Accent): ("#2a76c6", "#2f74c0"),
    (_Role.HighlightedText,): ("#ffffff", "#ffffff"),
    (_Role.Link, _Role.LinkVisited): ("#0b5cad", "#6cb6ff"),
}
_DISABLED_COLOURS = {
    (_Role.WindowText, _Role.Text, _Role.ButtonText): ("#a0a0a0", "#7a7e86"),
    (_Role.Highlight, _Role.Accent): ("#a0a0a0", "#55585e"),
}


def get_theme() -> str:
    theme = str(get_settings().value(_SETTING_KEY, ""))
    return theme if theme in _COLOUR_SCHEMES else "system"


def apply_theme(theme: str) -> None:
    """Apply `theme`, which is "system", "light" or "dark", to every window."""
    QApplication.styleHints().setColorScheme(_COLOUR_SCHEMES[theme])
    QApplication.setPalette(QPalette() if theme == "system" else _build_palette(theme == "dark"))
    for widget in QApplication.allWidgets():
        if style_sheet := widget.styleSheet():  # a style sheet keeps the palette that it was applied with
            widget.setStyleSheet(style_sheet)


def create_theme_menu(parent: QWidget) -> QMenu:
    menu = QMenu("T&heme", parent)
    group = QActionGroup(menu)
    for theme in _COLOUR_SCHEMES:
        action = group.addAction(create_action(menu, f"&{theme.capitalize()}", partial(_select_theme, theme)))
        action.setCheckable(True)
        action.setChecked(theme == get_theme())
    menu.addActions(group.actions())
    return menu


def _select_theme(theme: str) -> None:
    get_settings().setValue(_SETTING_KEY, theme)
    apply_theme(theme)


def _build_palette(is_dark: bool) -> QPalette:
    button_colour, window_colour = (QColor(_COLOURS[role,][is_dark]) for role in (_Role.Button, _Role.Window))
    palette = QPalette(button_colour, window_colour)
    for group, colours_by_roles in (
        (QPalette.ColorGroup.All, _COLOURS),
        (QPalette.ColorGroup.Disabled, _DISABLED_COLOURS),
    ):
        for roles, colours in colours_by_roles.items():
            for role in roles:
                palette.setColor(group, role, QColor(colours[is_dark]))
    return palette
