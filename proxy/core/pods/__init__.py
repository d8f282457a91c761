"""A source pod, and the template that is made from it."""
