"""Mining of a detector's errors, from which `weak_slice_plan` builds a capture plan."""
