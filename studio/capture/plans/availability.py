"""Detection of actor classes that a plan requests but a simulator has no model for."""

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.plans.plan import Plan
from studio.errors import StudioError


def check_actor_availability(plan: Plan, capabilities: SimulatorCapabilities) -> list[str]:
    """Return a warning for each actor class that `plan` requests but `capabilities` has no model for.

    Raise `StudioError` if `plan` has an image quota for such a class, or if no target class would remain.
    """
    parts = plan.get_parts()
    max_counts = {
        "drone": max((part.drones or plan.drones.count)[1] for part in parts.values()),
        "bird": max((part.birds or plan.birds.count)[1] for part in parts.values()),
        "distractor": plan.distractors.count[1],
    }
    requested_classes = [actor_class for actor_class, max_count in max_counts.items() if max_count]
    missing_classes = [
        name for name in requested_classes if all(model.actor_class != name for model in capabilities.models)
    ]
    missing_targets = [name for name in missing_classes if name != "distractor"]
    has_other_target = bool({"drone", "bird"} & (set(requested_classes) - set(missing_classes)))
    for actor_class in missing_targets:
        has_quota = any({actor_class, "both"} & part.images.keys() for part in parts.values())
        if has_quota or not has_other_target:
            raise StudioError(
                f"Plan '{plan.name}' needs {actor_class}s, but the simulator has none.\n"
                f"Place one in the level and give it the role '{actor_class}', "
                "or use `simd3 airsim-setup --actors studio`."
            )
    return [
        f"Plan '{plan.name}' has {actor_class}s, but the simulator has none, so no image shows one."
        for actor_class in missing_classes
    ]
