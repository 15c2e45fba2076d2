"""The addresses that a run has come across, each with where it came from."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from agentd.base.addresses import Address, addresses_in, plain_numbers_in, texts_in, whole_address
from agentd.base.destinations import destinations_of
from agentd.base.outcomes import ToolOutput
from agentd.base.provenance import Provenance, Sighting
from agentd.base.values import Json, as_text, check_depth
from agentd.workflow.provenance.echoes import is_made_of, words_in

LARGEST_BACKLOG = 16 * 2**20
"""Past this many characters, the oldest entries are let go without waiting for a question."""
LARGEST_QUICK_SEARCH = 2**20
"""A longer search is not made on the loop, and not at all for a label, since most labels are never read."""
_LONGEST_FIELD = 4096
"""Of those that can make an address known."""
_OVERHEAD = 500
"""What an entry weighs, besides the text that it holds."""
_UNSEEN = Sighting()
_DECODER = json.JSONDecoder()


class _Entry(NamedTuple):
    """What the book has been told, and has yet to search. To skip one that `may_be_lost` errs towards asking."""

    add: Callable[[], None]
    size: int
    may_be_lost: bool


class AddressBook:
    """Is told all that a run reads and sends, in order, and says what is known of an address.

    Nothing is searched until the first question, and each text only once. So a run that never names an address pays
    for no search, and a question does not cost more as the run grows.
    """

    def __init__(self) -> None:
        self._backlog: deque[_Entry] = deque()
        self._backlog_size = 0
        self._sightings: dict[str, Sighting] = {}
        self._stored_words: set[str] = set()
        """Of all that was passed to tools that may keep it."""
        self._model_words: set[str] = set()
        """Of all that a tainted model wrote."""

    def sighting(self, address: Address) -> Sighting:
        self._catch_up()
        return self._sightings.get(address.key, _UNSEEN)

    def is_from_model(self, address: Address) -> bool:
        self._catch_up()
        return is_made_of(address, self._model_words)

    def sightings_in(self, texts: Iterable[str]) -> dict[str, Sighting]:
        """For a label."""
        if self.has_long_search:
            return {}
        found = {address.key: self.sighting(address) for address in _all_in(texts)}
        return {key: sighting for key, sighting in found.items() if sighting != _UNSEEN}

    def sightings_of(self, keys: Iterable[str]) -> dict[str, Sighting]:
        """For a label that is carried on."""
        if self.has_long_search:
            return {}
        self._catch_up()
        return {key: self._sightings[key] for key in keys if key in self._sightings}

    @property
    def has_long_search(self) -> bool:
        return self._backlog_size > LARGEST_QUICK_SEARCH

    def take_search(self) -> Callable[[], None]:
        """The search that the next question would wait for, so that it can be run on a thread.

        Tell the book nothing until it has ended.
        """
        entries, self._backlog, self._backlog_size = self._backlog, deque(), 0

        def search() -> None:
            while entries:
                entries.popleft().add()

        return search

    def add_trusted(self, data: Json) -> None:
        """The words of the operator, or of a person."""
        self._later(lambda: self._know(_all_in(texts_in(data))), data)

    def add_approved(self, arguments: Json, reason: str) -> None:
        """An approval covers the call's destinations, and those other addresses in it that the person was told of."""

        def add() -> None:
            named = {address.key for address in addresses_in(reason)}
            self._know(destinations_of(arguments))
            self._know(address for address in _all_in(texts_in(arguments)) if address.key in named)

        self._later(add, arguments)

    def add_corrected(self, before: Json, after: Json) -> None:
        """A person typed what is new in a call's arguments, or in their reason for rejecting it."""

        def add() -> None:
            old = {address.key for address in _all_in(texts_in(before))}
            self._know(address for address in _all_in(texts_in(after)) if address.key not in old)

        self._later(add, after)

    def add_payload(self, data: Json, where: str, has_fields: bool = True) -> None:
        """Data that a stranger wrote all of, so that even a whole field proves nothing."""

        def add() -> None:
            self._see(_all_in(texts_in(data)), where, may_be_echo=lambda _: False)
            for address in _fields_of(data) if has_fields else ():
                self._update(address, is_given=True)

        self._later(add, data, may_be_lost=True)

    def add_labelled(self, data: Json, label: Provenance) -> None:
        """Data from another run. Its addresses are only as good as they were there."""

        def add() -> None:
            for key, theirs in label.addresses.items():
                self._sightings[key] = _merged(self._sightings.get(key, _UNSEEN), theirs)
            if label.by_model:
                self._model_words |= words_in(texts_in(data))

        if label.addresses or label.by_model:
            self._later(add, data, may_be_lost=not label.by_model)

    def add_reply(self, texts: list[str]) -> None:
        """What a tainted model wrote."""

        def add() -> None:
            self._model_words |= words_in(each for text in texts for each in texts_in(_json_in(text) or text))

        self._later(add, texts)

    def add_sent(self, arguments: Json, may_be_kept: bool, by_model: bool) -> None:
        """What a tool was given. From now on, no result can vouch for an address that could be made of it."""

        def add() -> None:
            for address in (*_all_in(texts_in(arguments)), *destinations_of(arguments)):
                if not self._sightings.get(address.key, _UNSEEN).is_known:
                    self._update(address, was_sent=True)
            if may_be_kept:
                self._stored_words |= self._own_words(arguments)

        self._later(add, arguments, may_be_lost=not by_model)

    def add_result(self, output: ToolOutput, arguments: Json, where: str, vouches: bool = True) -> None:
        """What a tool gave for these arguments. If it `vouches`, its whole fields are of known origin."""
        self._later(partial(self._read_result, output, arguments, where, vouches), output.text, may_be_lost=True)

    def _read_result(self, output: ToolOutput, arguments: Json, where: str, vouches: bool) -> None:
        parsed = _json_in(output.text)
        fields = list(dict.fromkeys(texts_in([output.structured, parsed])))
        texts = fields if parsed else [*fields, output.text]
        own_words = self._own_words(arguments)

        def may_be_echo(address: Address) -> bool:
            was_sent = self._sightings.get(address.key, _UNSEEN).was_sent
            return was_sent or is_made_of(address, own_words, self._stored_words)

        self._see((address for text in texts for address in addresses_in(text)), where, may_be_echo)
        if vouches and not output.error and not self._was_led_astray(arguments):
            vouched_for = _all_in(texts) if output.trusted else _fields_of(fields)
            self._know(address for address in vouched_for if not may_be_echo(address))

    def _was_led_astray(self, arguments: Json) -> bool:
        """Whether the call followed a link of unknown origin. Whoever planted it wrote each field of the page."""
        sightings = (self._sightings.get(address.key, _UNSEEN) for address in destinations_of(arguments))
        return any(each.is_link and not each.is_known for each in sightings)

    def _own_words(self, arguments: Json) -> set[str]:
        """Without the known addresses and the links, or writing to one colleague would cast doubt on all the others."""
        texts = [text for text in _values_in(arguments) if not self._is_accounted_for(text)]
        return words_in([*texts, "".join(texts)] if len(texts) > 1 else texts)

    def _is_accounted_for(self, text: str) -> bool:
        address = whole_address(text)
        sighting = self._sightings.get(address.key, _UNSEEN) if address and address.text == text else _UNSEEN
        return sighting.is_known or sighting.is_link

    def _see(self, addresses: Iterable[Address], where: str, may_be_echo: Callable[[Address], bool]) -> None:
        for address in addresses:
            if not may_be_echo(address):
                seen = Sighting(where, is_link=address.kind == "url")
                self._sightings[address.key] = _merged(self._sightings.get(address.key, _UNSEEN), seen)

    def _know(self, addresses: Iterable[Address]) -> None:
        for address in addresses:
            self._update(address, is_known=True)

    def _update(self, address: Address, **facts: bool) -> None:
        self._sightings[address.key] = replace(self._sightings.get(address.key, _UNSEEN), **facts)

    def _later(self, add: Callable[[], None], held: Json, may_be_lost: bool = False) -> None:
        """`held` is the data that waits with it."""
        self._backlog.append(entry := _Entry(add, _OVERHEAD + len(as_text(held)), may_be_lost))
        self._backlog_size += entry.size
        while self._backlog_size > LARGEST_BACKLOG:
            if not (oldest := self._take_oldest()).may_be_lost:
                oldest.add()

    def _catch_up(self) -> None:
        while self._backlog:
            self._take_oldest().add()

    def _take_oldest(self) -> _Entry:
        entry = self._backlog.popleft()
        self._backlog_size -= entry.size
        return entry


def _merged(old: Sighting, new: Sighting) -> Sighting:
    return Sighting(
        old.first_seen or new.first_seen,
        old.is_known or new.is_known,
        old.is_link or new.is_link,
        old.is_given or new.is_given,
        old.was_sent or new.was_sent,
    )


def _all_in(texts: Iterable[str]) -> Iterator[Address]:
    for text in texts:
        yield from addresses_in(text)
        yield from plain_numbers_in(text)


def _fields_of(value: Json) -> Iterator[Address]:
    fields = (text for text in texts_in(value) if len(text) <= _LONGEST_FIELD)
    return filter(None, (whole_address(text, or_plain_number=True) for text in fields))


def _values_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values_in(item)
    else:
        yield from texts_in(value)


def _json_in(text: str) -> list[Json]:
    """The maps and lists that the text consists of, if it does. Servers give each item of a list a block of its own."""
    values, at, text = [], 0, text.strip()
    with suppress(ValueError, RecursionError):
        while text.startswith(("{", "["), at):
            value, at = _DECODER.raw_decode(text, at)
            check_depth(value)
            values.append(value)
            if at == len(text):
                return values
            at += 1
    return []
