"""From a `Program` to a `Design`: folding, streams, timing and buffers."""
