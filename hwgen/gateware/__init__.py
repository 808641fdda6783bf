"""Amaranth components for streaming networks. They need nothing else from hwgen.

`streams` states the handshake rules that all of them follow.
"""
