"""The shell that puts a core on a processor's bus: registers, an interrupt and DMA."""
