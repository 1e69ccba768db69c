import numpy as np
import trimesh
from PySide6.QtCore import Qt

from studio.capture.assets.catalogue import load_catalogue
from studio.ui.capture.custom_asset_dialog import CustomAssetDialog


def measure_red_aspect_ratio(label):
    image = label.pixmap().toImage()
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)
    rows, columns = np.nonzero(pixels[..., 2] > pixels[..., 0])
    return np.ptp(rows) / np.ptp(columns)


def test_a_model_is_shown_before_it_is_added(qtbot, open_review, project, tmp_path):
    model = trimesh.creation.box((4, 1, 4))
    model.visual.vertex_colors = (200, 0, 0, 255)
    model.export(tmp_path / "plate.glb")
    (tmp_path / "plate.fbx").write_bytes(b"Kaydara FBX Binary")
    window = open_review(project)[0].window
    (dialog := CustomAssetDialog(window, window.tasks)).open()

    dialog.set_paths([tmp_path / "plate.fbx"])
    qtbot.waitUntil(lambda: ".fbx is not a supported" in dialog.preview_message.text(), timeout=30_000)
    assert not dialog.submit_button.isEnabled()

    dialog.set_paths([tmp_path / "plate.glb"])
    qtbot.waitUntil(dialog.submit_button.isEnabled, timeout=30_000)
    side_view = dialog.view_labels[1]
    assert side_view.isVisible() and measure_red_aspect_ratio(side_view) < 0.3
    assert not (project.directory / "catalogue").exists()

    dialog.up_axis.setCurrentText("x")
    qtbot.waitUntil(dialog.submit_button.isEnabled, timeout=30_000)
    assert measure_red_aspect_ratio(side_view) > 0.9
    with qtbot.waitSignal(dialog.asset_added, timeout=30_000):
        qtbot.mouseClick(dialog.submit_button, Qt.MouseButton.LeftButton)
    assert "plate" in load_catalogue(project.directory).drones
