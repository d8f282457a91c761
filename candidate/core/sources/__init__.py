"""Who may send pods, and how much each may hold."""
