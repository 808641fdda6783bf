"""The mutators of ZIP and HDF5 files, which PyTorch and Keras write."""

import io
import json
import zipfile

from tests.system.bad_input.damage import change_json, flip_bytes, other_array, truncate


def _other_json(text, random):
    document = json.loads(text)
    change_json(document, random)
    return json.dumps(document)


def change_archive(content, random):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    described = [name for name in entries if name.endswith(".json") and name != "metadata.json"]
    name = random.choice([*entries, *described * 4])
    if name.endswith(".json"):
        entries[name] = _other_json(entries[name], random)
    elif name.endswith(".h5") and random.random() < 0.7:
        entries[name] = change_h5(entries[name], random)
    elif entries[name]:
        entries[name] = random.choice((flip_bytes, truncate))(entries[name], random)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def change_h5(content, random):
    import h5py

    buffer, names = io.BytesIO(content), []
    with h5py.File(buffer, "r+") as file:
        file.visit(names.append)
        arrays = [name for name in names if isinstance(file[name], h5py.Dataset)]
        if "model_config" in file.attrs and random.random() < 0.7:
            file.attrs["model_config"] = _other_json(file.attrs["model_config"], random)
        elif arrays and random.random() < 0.8:
            name = random.choice(arrays)
            file[name] = other_array(random, file.pop(name)[...])
        else:
            del file[random.choice(names)]
    return buffer.getvalue()
