"""The network as exact integer arithmetic: the golden model that the RTL must equal."""
