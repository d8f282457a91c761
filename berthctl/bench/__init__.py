"""One load through Berth and through kube-scheduler, side by side."""
