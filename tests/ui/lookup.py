"""Helpers that wait for dialogs and pages which the window creates asynchronously."""


def wait_for_dialog(user, dialog_type):
    user.wait_until(lambda: user.window.findChild(dialog_type))
    return user.window.findChild(dialog_type)


def select_page(user, pages, title):
    tab_bar = pages.tabBar()
    index = next(index for index in range(tab_bar.count()) if tab_bar.tabText(index).startswith(title))
    user.click(tab_bar, tab_bar.tabRect(index).center())


def open_lazy_page(user, pages, title):
    """Select the `LazyWidget` page called `title`, and return its view once it is created."""
    select_page(user, pages, title)
    user.wait_until(lambda: pages.currentWidget().view)
    return pages.currentWidget().view
