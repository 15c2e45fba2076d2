"""A state server in this process, which can fail at a chosen call."""

from agentd.journal.store import StoreUnavailable


class StateServer:
    def __init__(self):
        self.entries = {}
        self.calls = 0
        self.before = self.after = lambda: None

    def fail_at(self, call, *, answer_lost):
        """That call from now fails, either before it has had its effect or after."""
        call += self.calls

        def fail():
            if self.calls == call:
                raise StoreUnavailable("no answer")

        setattr(self, "after" if answer_lost else "before", fail)

    async def __call__(self, tool, arguments):
        self.calls += 1
        self.before()
        answer = self._answer(tool, **arguments)
        self.after()
        return answer

    def _answer(self, tool, key=None, seq=None, state=None, prefix=None):
        latest, value = self.entries.get(key, (0, None))
        if tool == "state.put":
            self.entries[key] = (seq, state) if seq > latest else (latest, value)
            return {"ok": seq > latest, "latest": max(seq, latest)}
        if tool == "state.list":
            return {"keys": [key for key in self.entries if key.startswith(prefix)]}
        if tool == "state.delete":
            self.entries.pop(key, None)
        return {"state": value}
