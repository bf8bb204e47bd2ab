"""
Finding files that were built elsewhere in the checkout.

Each file of a release that is found by its content votes for a move, and the files that have
changed follow the majority. Releases vote apart, since two programs can be built at the same path.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from shmprof.mapping.checkout import Checkout
from shmprof.mapping.moves import Move, Option, Targets, prefixes
from shmprof.mapping.texts import as_compiled, read_source, spellings
from shmprof.protocol.packed_map import SourceFile


class Found(NamedTuple):
    """A file has several `places` if it fits them equally well. `move` has the most votes."""

    places: dict[SourceFile, list[str]]
    move: Move | None


class Search:
    """With `is_named`, the user has named the checkout, and a path alone can place a file."""

    def __init__(self, files: Collection[SourceFile], checkout: Checkout, is_named: bool) -> None:
        self._checkout = checkout
        self._namesakes: dict[str, list[str]] = {os.path.basename(one.path): [] for one in files}
        for name in checkout.names:
            self._namesakes.get(name.rpartition("/")[2], []).append(name)
        # An empty file has no say, and neither has one that the checkout has since deleted.
        self._silent = {one.digest for one in files if _is_empty(one.digest)}
        self._holders: defaultdict[bytes, set[str]] = defaultdict(set)
        hashed = [one for one in files if one.digest and one.digest not in self._silent]
        self._seek_in_present(hashed)
        self._seek_in_past([one for one in hashed if one.digest not in self._holders])

        targets = {digest: self._targets(names) for digest, names in self._holders.items()}
        self._options: dict[SourceFile, list[Option]] = {
            one: targets[one.digest].nearest(one) for one in hashed if one.digest in targets
        }
        if is_named and (unhashed := [one for one in files if not one.digest]):
            every = self._targets(checkout.names)
            for file in unhashed:
                self._options[file] = [one for one in every.likeliest(file) if one.is_whole]

    def _targets(self, names: Iterable[str]) -> Targets:
        return Targets({self._checkout.path_of(name): name for name in names}, self._namesakes)

    def _namesakes_of(self, files: Iterable[SourceFile]) -> set[str]:
        basenames = {os.path.basename(one.path) for one in files}
        return {name for basename in basenames for name in self._namesakes[basename]}

    def _seek_in_present(self, files: list[SourceFile]) -> None:
        digests = {one.digest for one in files}
        sizes = set(map(len, digests))
        for name, text in self._checkout.read(self._namesakes_of(files)).items():
            for digest, _ in spellings(text, sizes) if text else ():
                if digest in digests:
                    self._holders[digest].add(name)

    def _seek_in_past(self, files: list[SourceFile]) -> None:
        """Git's log can take long, so it is read only where it has to tell files apart."""
        stored, unclear = self._checkout.stored({one.digest for one in files}), []
        for file in files:
            namesakes = self._namesakes[os.path.basename(file.path)]
            if file.digest not in stored or namesakes not in ([], [file.name]):
                unclear.append(file)
            elif namesakes:
                self._holders[file.digest].add(file.name)
        names = self._namesakes_of(unclear) | {one.name for one in unclear if one.name}
        self._holders |= self._checkout.holders(names, {one.digest for one in unclear})
        self._silent |= stored - self._holders.keys()

    def find(self, files: Collection[SourceFile]) -> Found:
        """For the files of one release."""
        voters: defaultdict[Move, set[str]] = defaultdict(set)
        for file in files:
            for move, _ in self._options.get(file, ()):
                voters[move].add(file.path)
        heard = {one.path for one in files if one.digest not in self._silent}
        sizes = Counter(prefix for path in heard for prefix in prefixes(path))
        certain = {
            one: [move for move, is_whole in self._options.get(one, ()) if is_whole]
            for one in files
        }
        whole = {move for moves in certain.values() for move in moves}
        agreed: defaultdict[str, list[Move]] = defaultdict(list)
        for move, own in voters.items():
            if 2 * len(own) > sizes[move.old] and (len(own) > 1 or move in whole):
                agreed[move.old].append(move)

        places = {}
        for file, own_moves in certain.items():
            moves = [move for prefix in prefixes(file.path) for move in agreed.get(prefix, ())]
            moves = [move for move in moves if self._may_follow(file, move)] + own_moves
            if ranks := {move: (*self._fit(file, move), len(voters[move])) for move in moves}:
                best = max(ranks.values())
                places[file] = sorted({one.apply(file.path) for one in ranks if ranks[one] == best})
        winners = (move for moves in agreed.values() for move in moves)
        return Found(places, max(winners, key=lambda move: len(voters[move]), default=None))

    def _name_after(self, file: SourceFile, move: Move) -> str:
        return self._checkout.name_of(move.apply(file.path)) or ""

    def _fit(self, file: SourceFile, move: Move) -> tuple[bool, bool]:
        """Whether the checkout has a file there with its text, and whether it has any there."""
        name = self._name_after(file, move)
        exists = name in self._checkout.names
        return exists and name in self._holders.get(file.digest, ()), exists

    def _may_follow(self, file: SourceFile, move: Move) -> bool:
        """
        Another project can share most of its files with this one, as vendored code. So a file that
        is still where it was built, and that this project never had, must resemble its target.
        """
        if not file.digest or file.digest in self._holders or file.digest in self._silent:
            return True
        if (text := as_compiled(read_source(file.path), file.digest)) is None:
            return True
        name = self._name_after(file, move)
        ours, theirs = _lines(text), _lines(self._checkout.read([name])[name] or b"")
        return 2 * len(ours & theirs) >= min(len(ours), len(theirs)) > 0


def _is_empty(digest: bytes) -> bool:
    return bool(digest) and as_compiled(b"", digest) is not None


def _lines(text: bytes) -> set[bytes]:
    """Without those that any two files share, such as a lone brace."""
    return {line for line in map(bytes.strip, text.splitlines()) if len(line) > 3}
