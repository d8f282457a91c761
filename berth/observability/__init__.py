"""What a daemon shows of itself: logs, health and metrics."""
