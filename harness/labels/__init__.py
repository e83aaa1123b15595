"""Labels: scores given to outputs, against which a judge is checked. They never change a score or the gate.

A case's `expected` is another thing, which `suites/casefile/labels.py` finds.
"""
