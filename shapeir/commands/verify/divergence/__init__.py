"""Where two runs part for good.

`pair_by_values` says which tensors are twins and how far apart they are, and `locate` finds the
start from any such pairs. A caller that knows the twins makes its own, with `relative_error`.
"""
