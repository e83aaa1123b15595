"""Damage to a `Sample`."""

from dataclasses import replace

from harness.faults.damage import KINDS, damage


def damaged(sample, kind, seed=0):
    """Return a damaged copy of the sample, or None when the kind does not apply."""
    result = damage(*sample, kind, seed)
    if result is None:
        return None
    got = result.response
    return replace(sample, status=got.status, headers=got.headers, chunks=got.chunks, ending=got.ending)


def every_damage(sample):
    """Return a damaged copy for each kind that applies."""
    return {kind: copy for kind in KINDS if (copy := damaged(sample, kind))}
