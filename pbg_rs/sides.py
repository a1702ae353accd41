"""The two ends of an edge, in PBG's words: its head is on the left, and its tail on the right."""

LHS, RHS = 0, 1
SIDE_NAMES = ("lhs", "rhs")
