"""HDF5, as nested dicts of NumPy arrays. An attribute is an item beside its owner, named `owner@attribute`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench.formats.checkpoints.file_format import FileFormat, Opening, Unread

_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAX_SOURCE_DEPTH = 8


class _Hdf5Walk:
    def __init__(self, opening: Opening) -> None:
        self._opening, self._h5py, self._count = opening, opening.library("h5py"), 0

    def root(self) -> dict[str, Any]:
        file = self._opening.stack.enter_context(self._h5py.File(self._opening.path, "r"))
        found = self._group(file, ())
        self._add_attributes(found, file, "", file)
        return found

    def _group(self, group: Any, above: tuple[Any, ...]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in group:
            self._count += 1
            self._opening.check(tensors=self._count)
            if isinstance(link := group.get(name, getlink=True), self._h5py.ExternalLink):
                self._locate(link.filename, group)
                if self._opening.is_alone:
                    found[name] = f"a link to {link.path} in another file"
                    continue
            if (item := group.get(name)) is None:
                raise ValueError(f"{name} in {group.name} is a link to something that is missing")
            if isinstance(item, self._h5py.Dataset):
                self._opening.check(tensor_bytes=(size := (item.size or 0) * item.dtype.itemsize))
                if self._other_files(item) and self._opening.is_alone:
                    found[name] = f"{item.dtype} {item.shape} in other files"
                else:
                    found[name] = Unread(partial(self._dataset, group, name), size)
                if members := self._h5py.check_enum_dtype(item.dtype):
                    found[f"{name}/enum"] = str(sorted(members.items()))
            elif isinstance(item, self._h5py.Datatype):
                found[name] = str(item.dtype)
            elif item in (line := (group, *above)):
                found[name] = f"a link {line.index(item)} levels up"
            else:
                found[name] = self._group(item, line)
            self._add_attributes(found, group, name, item)
        return found

    def _add_attributes(self, found: dict[str, Any], group: Any, owner: str, item: Any) -> None:
        for name, value in item.attrs.items():
            key = f"{owner}@{name}"
            while key in found or key in group:
                key += " (attribute)"
            found[key] = self._plain(value, item.file)

    def _dataset(self, group: Any, name: str) -> Any:
        dataset = group[name]
        if dataset.external:
            return self._plain(self._external(dataset), dataset.file)
        self._require_sources(dataset)
        return self._plain(dataset[()], dataset.file)

    def _locate(self, name: str, owner: Any) -> Path:
        """HDF5 also looks in the working folder, where two runs would find the same file."""
        folder = Path(owner.file.filename).absolute().parent
        path, namesake = folder / name, folder / Path(name).name
        if Path(name).is_absolute() and path.exists() and namesake.exists() and not path.samefile(namesake):
            raise ValueError(f"it names a {namesake.name} in another folder, though it has one beside it")
        return self._opening.beside(path)

    def _other_files(self, dataset: Any) -> list[Path]:
        names = [name for name, _, _ in dataset.external or ()]
        if dataset.is_virtual:
            names += [source.file_name for source in dataset.virtual_sources() if source.file_name != "."]
        return [self._locate(name, dataset) for name in dict.fromkeys(names)]

    def _external(self, dataset: Any) -> np.ndarray:
        parts, wanted = [np.zeros(0, np.uint8)], dataset.size * dataset.dtype.itemsize
        for name, offset, size in dataset.external:
            path, count = self._locate(name, dataset), min(size, wanted)
            if count and path.stat().st_size < offset + count:
                raise ValueError(f"{name}, which holds the values of {dataset.name}, is cut short")
            parts.append(np.fromfile(path, np.uint8, count, offset=offset))
            wanted -= count
        return np.frombuffer(np.concatenate(parts), dataset.dtype).reshape(dataset.shape + dataset.dtype.shape)

    def _require_sources(self, dataset: Any, depth: int = 0) -> None:
        """HDF5 fills in for what a virtual dataset does not find, and the fill is the same in both files."""
        for source in dataset.virtual_sources() if dataset.is_virtual else ():
            path = dataset.file.filename if source.file_name == "." else self._locate(source.file_name, dataset)
            subject = f"{dataset.name} takes its values from {source.dset_name} in {Path(path).name}"
            with self._h5py.File(path, "r") as file:
                if isinstance(link := file.get(source.dset_name, getlink=True), self._h5py.ExternalLink):
                    self._locate(link.filename, file)
                if not isinstance(item := file.get(source.dset_name), self._h5py.Dataset):
                    raise ValueError(f"{subject}, which is missing")
                if item.external or depth == _MAX_SOURCE_DEPTH:
                    raise ValueError(f"{subject}, which takes them from yet another file")
                self._require_sources(item, depth + 1)

    def _plain(self, value: Any, file: Any) -> Any:
        if isinstance(value, self._h5py.Reference):
            target = file[value] if value else None
            is_region = value and isinstance(value, self._h5py.RegionReference)
            return file[value][value] if is_region else f"a reference to {getattr(target, 'name', None)}"
        if isinstance(value, self._h5py.Empty):
            return f"empty {value.dtype}"
        if not isinstance(value, np.ndarray | np.void):
            return value
        if value.dtype.type is np.void and not value.dtype.names:  # opaque bytes
            return np.frombuffer(value.tobytes(), np.uint8).reshape(*value.shape, value.dtype.itemsize)
        if not value.dtype.hasobject:
            return value
        if value.dtype.names:
            return {name: self._plain(value[name], file) for name in value.dtype.names}
        return [self._plain(item, file) for item in np.asarray(value)]


FORMAT = FileFormat(
    "HDF5",
    (".h5", ".hdf5"),
    lambda head: any(head.startswith(_MAGIC, at) for at in (0, 512, 1024, 2048)),  # a user block may come first
    lambda opening: _Hdf5Walk(opening).root(),
)
