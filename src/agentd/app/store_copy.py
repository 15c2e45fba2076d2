"""Copying an instance between the stores of two configs, while no supervisor holds either."""

from contextlib import AsyncExitStack, closing

from agentd.app.loading import load_without_secrets
from agentd.app.sources import Sources
from agentd.app.stores import dial
from agentd.journal.copying import check_can_copy, copy_instance
from agentd.journal.folder import Locked
from agentd.journal.remote import McpStore
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Store, StoreUnavailable, StoreUnusable
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import folder_of


class _End:
    """The store that one of the two configs names. Making one raises `Denied` if it is in memory."""

    def __init__(self, sources: Sources) -> None:
        settings, self._name = load_without_secrets(sources, whole=False)
        self._sources = sources
        self._label = f"the store of {sources.files[0]}"
        self._folder = folder_of(settings, self._name)
        self._kind = settings.store.chosen_kind or "file"  # As a daemon has, and a job with `--run-id`.
        if self._kind == "memory":
            raise Denied(f"{self._label} is memory, which keeps nothing. Set store.kind")

    def check_exists(self) -> None:
        if self._kind == "file" and not self._folder.database.exists():
            raise Denied(f"there is no store at {self._folder.path}. It has not run yet")

    async def hold(self, stack: AsyncExitStack) -> Store:
        """Locks it until the stack closes. An `mcp` store has no lock, and is only peeked at."""
        if self._kind == "file":
            return self._hold_folder(stack)
        if self._kind == "mcp" and (supervisor := self._folder.connect()):
            supervisor.close()
            raise Denied(f"{self._label} is in use by a supervisor. Stop it first")
        store = await stack.enter_async_context(dial(self._sources, self._name))
        await (store.peek() if self._kind == "mcp" else store.open())
        return store

    def _hold_folder(self, stack: AsyncExitStack) -> Store:
        try:
            self._folder.create()
            stack.enter_context(self._folder.lock("agentd store copy"))
        except Locked as holder:
            raise Denied(f"{self._label} is in use by {holder}. Stop it first") from None
        except OSError as error:
            raise Denied(f"{self._folder.path}: {error.strerror}") from None
        return stack.enter_context(closing(SqliteStore(self._folder.database)))

    def is_same_folder(self, other: "_End") -> bool:
        return self._kind == other._kind == "file" and self._folder.path.resolve() == other._folder.path.resolve()


async def copy_store(from_sources: Sources, to_sources: Sources) -> int:
    """Returns the number of runs that were copied. Raises `Denied` or `ConfigError`."""
    from_end, to_end = _End(from_sources), _End(to_sources)
    if from_end.is_same_folder(to_end):
        raise Denied("both configs name the same store")
    from_end.check_exists()
    try:
        async with AsyncExitStack() as stack:
            return await _copy(await from_end.hold(stack), await to_end.hold(stack))
    except (StoreUnavailable, StoreUnusable) as error:
        raise Denied(str(error)) from None


async def _copy(source: Store, target: Store) -> int:
    await check_can_copy(source, target)
    for store in (source, target):
        if isinstance(store, McpStore):  # Only now, so that a copy which is refused stops no supervisor.
            await store.open()
    runs = await copy_instance(source, target)
    if isinstance(source, McpStore):
        try:
            await source.confirm()
        except StoreUnusable:
            raise Denied("a supervisor started on the original meanwhile, so the copy is stale. Discard it") from None
    return runs
