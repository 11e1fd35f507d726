"""The parts of the cost pass, which are imported only when it runs."""
