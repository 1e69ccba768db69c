import pytest
from PySide6.QtCore import Qt

from studio.ui.value_formats import DEGREES, METRES, PERCENT, ExposureFormat, HourFormat, format_hour
from studio.ui.widgets import ValueSlider


@pytest.mark.parametrize(
    ("bounds", "value_format", "text", "expected_values", "expected_text"),
    [
        ((0, 1, 0.01), PERCENT, "12", [0.12], "12 %"),
        ((0, 1, 0.01), PERCENT, "2,5%", [0.025], "2.5 %"),
        ((0, 1, 0.01), PERCENT, "900", [1], "100 %"),
        ((0, 1, 0.01), PERCENT, "nan", [], "0 %"),
        ((1, 40, 0.5), METRES, "3 ft", [], "1 m"),
        ((-180, 180, 5), DEGREES, "-37", [-37], "-37°"),
        ((4, 20, 1 / 12), HourFormat(), "18:47", [18 + 47 / 60], "18:47"),
        ((4, 20, 1 / 12), HourFormat(), "6.5", [6.5], "06:30"),
        ((4, 20, 1 / 12), HourFormat(), "6:75", [], "04:00"),
        ((0.0002, 0.02, 0.0002), ExposureFormat(), "1/250", [0.004], "1/250 s"),
        ((0.0002, 0.02, 0.0002), ExposureFormat(), "0", [0.0002], "1/5000 s"),
    ],
)
def test_typed_value(qtbot, bounds, value_format, text, expected_values, expected_text):
    slider, values = ValueSlider(*bounds, value_format), []
    qtbot.addWidget(slider)
    slider.set_value(bounds[0])
    slider.changed.connect(values.append)
    slider.value_edit.selectAll()
    qtbot.keyClicks(slider.value_edit, text)
    for _ in range(2):
        qtbot.keyClick(slider.value_edit, Qt.Key.Key_Return)
    assert (values, slider.value_edit.text()) == (expected_values, expected_text)


def test_hour_is_rounded_to_the_nearest_minute():
    assert format_hour(18.833333) == "18:50"
