"""Rewrites of a `Graph` that keep its meaning, the pipeline that runs them, and analyses."""

from hwgen.passes import (  # noqa: F401  (they register)
    advance_clips,
    avoid_squares,
    channels_last,
    fold_constants,
    fuse_affine,
    fuse_attention,
    fuse_dilations,
    fuse_functions,
    fuse_local_norms,
    fuse_masked_means,
    fuse_masks,
    fuse_norms,
    fuse_pads,
    hoist_grids,
    merge_clips,
    remove_dead_nodes,
    split_gates,
)
from hwgen.passes.analyses import ANALYSES
from hwgen.passes.pipeline import PASSES, STANDARD_PIPELINE, Pass, prepare, run_passes

__all__ = ["ANALYSES", "PASSES", "STANDARD_PIPELINE", "Pass", "prepare", "run_passes"]
