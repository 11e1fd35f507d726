"""How operators change a range of values. Each rule names its function in `ranges=`."""
