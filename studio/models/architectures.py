"""The trainable architectures, by name."""

from dataclasses import dataclass

AUTO = "auto"  # the preset selects the model
STARTER = "starter"  # the detector that ships with the studio
C3B_VARIANTS = {
    "a": "each bottleneck becomes one CBAM",
    "b": "a CBAM follows each bottleneck's convolutions",
}


@dataclass(frozen=True)
class Architecture:
    """A network definition.

    `config_name` is the stem of a bundled or Ultralytics YAML file, and `c3b` is a key of `C3B_VARIANTS`.
    `pretrained` names the ImageNet backbone, whose weights do not train if `frozen`. `proposer` names a
    lighter architecture that runs on whole images, so that this network runs only on crops.
    """

    config_name: str
    c3b: str | None = None
    pretrained: str | None = None
    frozen: bool = False
    proposer: str | None = None

    @property
    def backbone_names(self) -> list[str]:
        proposer_names = ARCHITECTURES[self.proposer].backbone_names if self.proposer else []
        return [self.pretrained, *proposer_names] if self.pretrained else proposer_names


_FAMILIES = (
    *("yolov5{}", "yolov5{}-p6", "yolov8{}", "yolov8{}-p2", "yolov8{}-p6"),
    *("yolo11{}", "yolo12{}", "yolo26{}", "yolo26{}-p2", "yolo26{}-p6"),
)
_ULTRALYTICS_NAMES = [family.format(size) for family in _FAMILIES for size in "nsmlx"]
_BUNDLED_ARCHITECTURES = {
    "compact": Architecture("compact"),
    "cascade": Architecture("convnext", pretrained="convnext", proposer="mobilenet"),
    "convnext": Architecture("convnext", pretrained="convnext"),
    "mobilenet": Architecture("mobilenet", pretrained="mobilenet"),
    "resnet18": Architecture("resnet18", pretrained="resnet18"),
    "resnet18-frozen": Architecture("resnet18", pretrained="resnet18", frozen=True),
}

ARCHITECTURES = {
    **_BUNDLED_ARCHITECTURES,
    **{name: Architecture(name) for name in _ULTRALYTICS_NAMES},
    **{
        f"{name}-c3b-{variant}": Architecture(name, c3b=variant)
        for name in _ULTRALYTICS_NAMES
        if name.startswith("yolov5")
        for variant in C3B_VARIANTS
    },
}
# The names listed in menus and error messages.
COMMON_MODELS = (
    *(AUTO, *_BUNDLED_ARCHITECTURES, "yolov5m", "yolov5m-c3b-a", "yolov5m-c3b-b"),
    *("yolov5m-p6", "yolov8n-p2", "yolo11n", "yolo26n-p2"),
)
FAMILY_NOTES = (
    f"Architectures: {', '.join([*_BUNDLED_ARCHITECTURES, *_FAMILIES]).replace('{}', 'n')}.",
    "Each YOLO also comes in sizes s, m, l and x, and each YOLOv5 with -c3b-a or -c3b-b after its name.",
)
