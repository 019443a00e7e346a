"""The folders that hold pictures, as a tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from lenet_cli.data.files import File, Parts
from lenet_cli.data.names import Split, own_words, split_of


@dataclass(eq=False)
class Folder:
    """A folder that holds pictures, directly or further down."""

    parts: Parts = ()  # its path below the root
    pictures: list[File] = field(default_factory=list)  # those that lie directly in it
    folders: dict[str, "Folder"] = field(default_factory=dict)  # those directly in it, by name

    @property
    def name(self) -> str:
        return self.parts[-1]

    @cached_property
    def split_word(self) -> Split | None:
        """Return the split that its name mentions. That alone does not make it a split."""
        return split_of(self.name)

    @cached_property
    def own_words(self) -> list[str]:
        """Return the words of its name, without split words, numbers and general words such as `data`."""
        return own_words(self.name)

    @cached_property
    def inner_names(self) -> set[str]:
        """Return the names that would be its classes: the first folders that differ, or the innermost."""
        if len(self.folders) == 1:
            (lone,) = self.folders.values()
            return lone.inner_names or {lone.name}
        return set(self.folders)

    def holds_any(self, names: set[str]) -> bool:
        """Tell whether a folder with one of these names lies inside it, at any depth."""
        return any(each.name in names or each.holds_any(names) for each in self.folders.values())

    def all_pictures(self) -> Iterator[File]:
        yield from self.pictures
        for folder in self.folders.values():
            yield from folder.all_pictures()

    def find(self, parts: Parts) -> File | None:
        """Return the picture at a path below this folder, if there is one."""
        if len(parts) == 1:
            return self._by_name.get(parts[0])
        inner = self.folders.get(parts[0])
        return inner.find(parts[1:]) if inner else None

    @cached_property
    def _by_name(self) -> dict[str, File]:
        return {picture.name: picture for picture in self.pictures}


def tree_of(pictures: Iterable[File]) -> Folder:
    """Build the tree of the folders on these pictures' paths, and return its root."""
    root = Folder()
    for picture in pictures:
        folder = root
        for name in picture.parts[:-1]:
            if name not in folder.folders:
                folder.folders[name] = Folder((*folder.parts, name))
            folder = folder.folders[name]
        folder.pictures.append(picture)
    return root
