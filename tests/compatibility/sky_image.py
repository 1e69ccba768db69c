"""A generated image with one drone and one bird. Integer arithmetic makes it the same on every machine."""

import numpy as np

DRONE_CORNERS, BIRD_CORNERS = (40, 30, 64, 46), (170, 120, 190, 134)


def draw_sky_image(width=256, height=192, drone_corners=DRONE_CORNERS, bird_corners=BIRD_CORNERS):
    """Return a BGR gradient with a dark cross at `drone_corners` and a white V at `bird_corners`."""
    rows, columns = np.mgrid[:height, :width]
    image = np.stack([200 - rows // 8, 160 - rows // 12, 120 + columns // 16], axis=2).astype(np.uint8)
    x1, y1, x2, y2 = drone_corners
    centre_x, centre_y = (x1 + x2) // 2, (y1 + y2) // 2
    image[centre_y - 2 : centre_y + 2, x1:x2] = image[y1:y2, centre_x - 2 : centre_x + 2] = 30
    x1, y1, x2, y2 = bird_corners
    for x in range(x1, x2):
        y = y1 + 2 * min(x - x1, x2 - 1 - x) * (y2 - y1 - 4) // (x2 - x1 - 2)
        image[y : y + 4, x] = 250
    return image
