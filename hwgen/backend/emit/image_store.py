"""The module NAME_image_store, which takes an image from a board's memory to the core."""

from hwgen.backend.emit.internal_rtl import component_files
from hwgen.backend.emit.names import Files, ModuleNames
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.memory.relay import ImageRelay
from hwgen.gateware.memory.store import FlashStore, SdramStore, StoreSpec
from hwgen.support.progress import no_progress


def store_files(store: StoreSpec | None, name: str) -> Files:
    if not store:
        return {}
    if store.relays:
        blueprint = Blueprint(ImageRelay, flash=store.flash)
    elif store.sdram:
        blueprint = Blueprint(SdramStore, sdram=store.sdram, flash=store.flash, width=store.width)
    else:
        blueprint = Blueprint(
            FlashStore,
            flash=store.flash,
            width=store.width,
            cached_words=store.cached_words,
            whole=store.whole,
        )
    module = f"{name}_image_store"
    names = ModuleNames(name, [module])
    return component_files({"image_store": (module, blueprint)}, names, "board", no_progress)
