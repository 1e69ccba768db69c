"""The names and descriptions of the training presets. It has no imports, because `--help` reads it."""

PRESETS = {
    "default": "Full-resolution crops around the targets.",
    "transfer": "Crops with domain randomization, for use on real images.",
    "proposer": "Mosaics with domain randomization, for the first stage of a cascade.",
    "paper": "Full frames that contain a drone, split 88 to 12. Requires a GPU.",
}
