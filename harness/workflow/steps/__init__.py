"""The scripts that are written into the workflows.

A job that can write must run none of the branch's code, and the installed harness is the branch's choice.
So they stand in the workflow's own text, and use only the standard library of the runner's Python.
"""
