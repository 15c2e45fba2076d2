import unittest

from prices import total


class Total(unittest.TestCase):
    def test_prices_add_up(self):
        self.assertEqual(total([250, 150]), 400)

    def test_a_discount_is_a_share_of_the_sum(self):
        self.assertEqual(total([250, 150], percent_off=10), 360)
