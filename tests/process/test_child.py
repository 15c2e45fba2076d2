import asyncio

from hypothesis import given
from hypothesis import strategies as st

from agentd.process.child import Overlong, lines


@given(st.lists(st.text("ab\r\n", min_size=1).map(str.encode)))
def test_lines_do_not_depend_on_how_they_arrive_and_long_ones_keep_their_ends(chunks):
    class Stream:
        async def read(self, _):
            return next(arriving, b"")

    async def read():
        return [line async for line in lines(Stream(), 4)]

    arriving = iter(chunks)
    *ended, rest = b"".join(chunks).split(b"\n")
    whole = [line + b"\n" for line in ended] + [rest] * bool(rest)
    assert asyncio.run(read()) == [each if len(each) <= 4 else Overlong(each[:4], each[-4:]) for each in whole]
