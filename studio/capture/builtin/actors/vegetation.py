"""Treetops, tufts and branches as separate meshes, about 1 unit across. Axes are right, forward and up."""

import numpy as np

from studio.capture.builtin.materials import Material, make_material, scale_brightness
from studio.capture.builtin.mesh import FloatArray, Mesh, merge_meshes, normalize, stack_xyz
from studio.capture.builtin.primitives import make_ellipsoid, make_quads, make_tube, smooth_polyline

_FOLIAGE_COLOURS = ("#141c14", "#20301c", "#2c4424", "#3c5830", "#5c7038", "#6c5c34")
_BARK_COLOURS = ("#201c18", "#3c3026", "#5c4c3c", "#847868")


def _build_blades(
    rng: np.random.Generator, roots: FloatArray, offsets: FloatArray, width: float, material: Material
) -> Mesh:
    """Return a mesh of rhombic leaves, each from a point in `roots` along its vector in `offsets`.

    `width` is the ratio of a leaf's width to its length.
    """
    lateral_offsets = width / 2 * np.cross(offsets, normalize(rng.normal(size=offsets.shape)))
    centres = roots + offsets / 2
    corners = np.stack([roots, centres + lateral_offsets, roots + offsets, centres - lateral_offsets], axis=1)
    return make_quads(corners, scale_brightness(material, rng.uniform(0.5, 1.5, (len(roots), 1))))


def _sample_points_on(
    rng: np.random.Generator, starts: FloatArray, ends: FloatArray, count: int, min_fraction: float
) -> FloatArray:
    indices = rng.integers(len(ends), size=count)
    return starts[indices] + rng.uniform(min_fraction, 1, (count, 1)) * (ends - starts)[indices]


def build_conifer_top(rng: np.random.Generator) -> Mesh:
    whorl_count, bough_count = rng.integers(2, 7), rng.integers(3, 7)
    depths = np.repeat(np.linspace(0.2, 0.9, whorl_count), bough_count)
    angles = rng.uniform(0, 2 * np.pi, len(depths))
    lengths = (0.06 + depths * rng.uniform(0.25, 0.5)) * rng.uniform(0.6, 1.1, len(depths))
    starts = stack_xyz(0, 0, 0.5 - np.append(depths, 0.9))
    offsets = lengths[:, None] * stack_xyz(np.cos(angles), np.sin(angles), rng.uniform(-0.4, 0.7))
    ends = starts + np.vstack([offsets, (0.01, 0.01, 0.9)])
    roots = _sample_points_on(rng, starts, ends, 600, 0.1)
    needles = rng.normal(0, rng.uniform(0.015, 0.035), roots.shape)
    return merge_meshes(
        [
            make_tube(
                np.stack([starts, ends], axis=1), (0.009, 0.004), make_material(rng.choice(_BARK_COLOURS)), 3
            ),
            _build_blades(rng, roots, needles, 0.5, make_material(rng.choice(_FOLIAGE_COLOURS))),
        ]
    )


def build_tuft(rng: np.random.Generator) -> Mesh:
    """Return a mesh of twigs with clusters of pine needles or leaves at their ends."""
    ends = rng.normal(0, (0.17, 0.17, 0.08), (rng.integers(1, 6), 3))
    starts = np.broadcast_to(rng.normal((0, 0, -0.25), 0.1), ends.shape)
    has_needles = rng.random() < 0.6
    roots = _sample_points_on(rng, starts, ends, len(ends) * (90 if has_needles else 9), 0.75)
    offsets = normalize(rng.normal((0, 0, 0.4), 1, roots.shape)) * rng.uniform(0.06, 0.14)
    return merge_meshes(
        [
            make_tube(
                np.stack([starts, ends], axis=1), (0.01, 0.005), make_material(rng.choice(_BARK_COLOURS)), 4
            ),
            _build_blades(
                rng,
                roots,
                offsets,
                0.12 if has_needles else 0.65,
                make_material(rng.choice(_FOLIAGE_COLOURS)),
            ),
        ]
    )


def build_perch(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a random branch, wire or post whose top surface passes through the origin."""
    bark, type_sample = make_material(rng.choice(_BARK_COLOURS), "bark", pattern_side_m=0.8), rng.random()
    if type_sample < 0.2:
        return make_ellipsoid((0, 0, -0.9), (*[rng.uniform(0.3, 0.7)] * 2, 1.8), bark, 0.15)
    radius = rng.uniform(0.012, 0.025) if type_sample < 0.35 else rng.uniform(0.03, 0.1)
    spine = stack_xyz(np.linspace(-1.6, 1.6, 5), 0, -radius)
    if type_sample < 0.35:
        return make_tube(spine, radius, bark).apply_transform(yaw=rng.uniform(-1, 1))
    spine += rng.normal(0, 0.15, spine.shape) * np.abs(spine[:, :1])
    twig_roots = spine[rng.choice([0, 1, 3, 4], 5)]
    twig_ends = twig_roots + rng.normal(0, 0.4, twig_roots.shape)
    parts = [
        make_tube(smooth_polyline(spine, 1), radius * np.linspace(1.3, 0.6, 8), bark),
        make_tube(np.stack([twig_roots, twig_ends], axis=1), (0.5 * radius, 0.2 * radius), bark, 4),
    ]
    if rng.random() < 0.5:
        roots = _sample_points_on(rng, twig_roots, twig_ends, 25, 0.3)
        parts.append(
            _build_blades(
                rng, roots, rng.normal(0, 0.17, roots.shape), 0.6, make_material(rng.choice(_FOLIAGE_COLOURS))
            )
        )
    return merge_meshes(parts).apply_transform(yaw=rng.uniform(-1, 1))


def build_branch(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a perch without a bird, for use as a hard negative."""
    return build_perch(rng).apply_transform(scale=0.3)
