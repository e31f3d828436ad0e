"""Running tasks and scorers: binding, scheduling, recording and resuming. It draws nothing."""
