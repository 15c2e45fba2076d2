from agentd.base.text import printable, well_formed


def test_characters_that_steer_a_terminal_are_spelt_out():
    assert printable("é\x1b[2J\r\u202e\t\r\n") == "é\\x1b[2J\\r\\u202e\t\n"


def test_surrogate_pairs_are_joined_and_stray_halves_replaced():
    assert well_formed("\ud83d\ude00 \ud83d") == "😀 \ufffd"
