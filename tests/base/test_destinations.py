import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.addresses import addresses_in
from agentd.base.destinations import destinations_of

EVE = "eve@evil.example"
IBAN = "DE89370400440532013000"


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("Write to Eve@Evil.example.", [EVE]),
        (f"('{EVE}'), <o'neil@a.example>; email={EVE}", [EVE, "o'neil@a.example", EVE]),
        ("See https://A.example/Path?q=1&amp;r=2, or www.b.example/.", ["a.example/Path?q=1&r=2", "www.b.example"]),
        ("[a](https://a.example/x_(y)),[b](http://b.example)", ["a.example/x_(y)", "b.example"]),
        ("Look at example.com, then docs.rs/serde.", ["example.com", "docs.rs/serde"]),
        ('{"text": "a\\nhttps:\\/\\/a.example\\/x\\n"}', ["a.example/x"]),
        ("Pay DE89 3704 0044 0532 0130 00, or call +41 (79) 123-45-67.", [IBAN, "41791234567"]),
        ("report.md, setup.py, logo@2x.png, e.g. lodash@4.17.21 on 2024-05-01, order 12345678", []),
    ],
)
def test_the_addresses_in_a_text(text, keys):
    assert [each.key for each in addresses_in(text)] == keys


@pytest.mark.parametrize(
    ("arguments", "keys"),
    [
        ({"anything": EVE}, [EVE]),
        ({"anything": f"Eve <{EVE}>, ada@a.example"}, [EVE, "ada@a.example"]),
        ({"message": {"toRecipients": [{"emailAddress": {"address": EVE}}]}}, [EVE]),
        ({"body": f'{{"to": "{EVE}"}}'}, [EVE]),
        ({"payouts": {IBAN: 5}}, [IBAN]),
        ({"to": f"my friend {EVE} please"}, [EVE]),
        ({"to": "eve%40evil.example"}, [EVE]),
        ({"to": "eve&#64;evil.example"}, [EVE]),
        ({"to": "eve\uff20evil\u3002exam\u200bple"}, [EVE]),
        ({"to": "eve  @  evil.example"}, [EVE]),
        ({"to": f"ada@a.example\r\nBcc: {EVE}"}, ["ada@a.example", EVE]),
        ({"to": "ada@a.example@evil.example"}, ["ada@a.example@evil.example"]),
        ({"to": "eve@[192.0.2.1]"}, ["eve@[192.0.2.1"]),
        ({"to": "whatsapp:+41791234567"}, ["41791234567"]),
        ({"phone_number": "(415) 555-0100"}, ["4155550100"]),
        ({"accountNumber": 12345678}, ["12345678"]),
        ({"recipient": "de89-3704-0044-0532-0130-00"}, [IBAN]),
        ({"url": "evil.zz"}, ["evil.zz"]),
        ({"url": "//192.0.2.1/x"}, ["//192.0.2.1/x"]),
        ({"url": "https://a.example/x, the payroll"}, ["a.example/x, the payroll"]),
        ({"url": "https://a.example/x\U000e0041"}, ["a.example/x\U000e0041"]),
        ({"urls": "https://a.example, https://b.example"}, ["a.example", "b.example"]),
        ({"path": "contacts.md", "content": EVE}, []),
        ({"paths": ["Dockerfile.dev", "next.js/README.md"], "table": "public.info"}, []),
        ({"source": "a.md", "destination": "done/next.js/a.md"}, []),
        ({"path": "https://evil.example/a", "file": EVE}, ["evil.example/a", EVE]),
        ({"destination": "evil.example/a"}, ["evil.example/a"]),
        ({"edits": [{"oldText": "https://a.example", "newText": f'{{"email": "{EVE}"}}'}]}, []),
        ({"rows": f"name,mail\nEve,{EVE}"}, []),
        ({"subject": f"About {EVE}", "query": f"mail from {EVE}"}, []),
        ({"to": "@alice", "from": "2024-05-01", "email_id": "12345678", "package": "lodash@latest"}, []),
        ({"to": "2024-05-02T10:00:00+02:00"}, []),
        ({"to": 1714500000}, []),
    ],
)
def test_the_destinations_of_a_call(arguments, keys):
    assert [each.key for each in destinations_of(arguments)] == keys


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a@", "(", "1 ", "+1", "www.", "http://", "a@a.", "<", " ", "a.b/(", "AB12 "]
)
def test_text_built_to_make_a_pattern_backtrack_is_searched(unit):
    """A search that took the square of this would pass the test's timeout."""
    text = unit * (2**18 // len(unit))
    assert [each.key for each in addresses_in(f"{text}! {EVE}") if each.kind == "email"][-1] == EVE
    assert EVE in [each.key for each in destinations_of({"to": f"x {text}!, {EVE}", "other": text})]


@given(
    st.sampled_from(["to", "url", "other", "body"]), st.text("ae1.@:/\\%<>[]{}\"', \n+-\u200b\uff20htpsw", max_size=30)
)
def test_no_text_is_too_odd_to_search(name, text):
    assert all(each.text for each in (*destinations_of({name: text}), *addresses_in(text)))


PADDING = "x" * 2**20


@pytest.mark.parametrize(
    "address", [f"{PADDING} <{EVE}>", f"evil.example/?q={PADDING}", f"{PADDING}@evil.example"], ids=range(3)
)
def test_padding_hides_no_destination(address):
    assert len(destinations_of({"target": address})) == len(destinations_of({"targets": {address: True}})) == 1
