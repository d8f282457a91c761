"""From an offer to a reserved node, or to a reason (step 3)."""
