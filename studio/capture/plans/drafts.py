"""Unsaved edits of plans, which the plan dialog keeps between uses."""

from typing import Any

from pydantic import Field

from studio.capture.frozen_model import FrozenModel
from studio.capture.plans.plan_file import is_valid_toml, set_toml_value
from studio.capture.toml_config import parse_toml


class PlanDraft(FrozenModel):
    """The valid TOML `text` and the `image_count` that resulted from editing `base_text`."""

    base_text: str
    text: str
    image_count: int | None = None  # None means the plan's own count

    @property
    def is_edited(self) -> bool:
        return self.text != self.base_text or self.image_count is not None

    def rebase(self, base_text: str) -> "PlanDraft":
        """Return the draft with its edits applied to `base_text`, except where both changed the same key."""
        if base_text == self.base_text:
            return self
        text = base_text
        if is_valid_toml(base_text) and is_valid_toml(self.base_text):
            old_values, new_values = _flatten_plan(self.base_text), _flatten_plan(base_text)
            for key, value in _flatten_plan(self.text).items():
                if value != old_values.get(key) == new_values.get(key):
                    text = set_toml_value(text, key, value)
        return self.replace(base_text=base_text, text=text)


class PlanDialogState(FrozenModel):
    """The selected plan, the seed and the `drafts` by plan name.

    `site_plan_text` identifies the live site and cameras at the time of the selection.
    """

    plan_name: str = ""
    seed: int = 0
    site_plan_text: str = ""
    drafts: dict[str, PlanDraft] = Field(default_factory=dict)


def _flatten_plan(text: str) -> dict[str, Any]:
    """Return the values of `text` by dotted key. `parts` is one value, as its names may contain dots."""
    values: dict[str, Any] = {}
    for key, value in parse_toml(text, "The plan").items():
        is_table = isinstance(value, dict) and key != "parts"
        values |= {f"{key}.{name}": item for name, item in value.items()} if is_table else {key: value}
    return values
