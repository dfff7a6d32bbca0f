"""The parts of the replay page: the waterfall, and the pane of the selected call."""
