"""The ROM modules, and the hex files that fill them."""

from hwgen.backend.emit.names import Files, image_file, rom_file, rom_module
from hwgen.backend.emit.templates import render
from hwgen.mapping.design import Design


def image_files(design: Design, name: str) -> Files:
    """What an engine reads from outside the core, or a loadable design takes at its port."""
    if design.stream_image:
        return {f"mem/{image_file(name)}": design.stream_image}
    engine = design.engine
    return {f"mem/{image_file(name)}": engine.image_bytes} if engine and engine.external else {}


def memory_files(design: Design, name: str) -> Files:
    files = {}
    for stage in design.stages:
        for rom in stage.roms:
            module, digits = rom_module(name, rom), -(-rom.width // 4)
            template = "ram.v" if rom.loaded else "rom.v"
            files[f"rtl/{module}.v"] = render(template, name, module=module, style=rom.style)
            if not rom.loaded:
                lines = "".join(f"{word:0{digits}x}\n" for word in rom.words)
                files[f"mem/{rom_file(name, rom)}"] = lines.encode()
    return files
