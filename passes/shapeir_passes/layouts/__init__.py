"""The parts of the layout passes, which are imported only when a layout is asked for."""
