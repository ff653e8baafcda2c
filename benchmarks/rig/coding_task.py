"""A small project, and the 30 calls with which an agent adds discounts to it on a branch, in two commits."""

from pathlib import Path

PROJECT = {
    ".gitignore": "__pycache__/\n.venv/\n",
    "pyproject.toml": """\
[project]
name = "shop"
version = "0.3.0"
description = "Carts and prices for a small web shop"
requires-python = ">=3.11"
""",
    "README.md": """\
# Shop

Carts and prices for a small web shop. All amounts are in cents.

## Use

```python
cart = Cart(country="DE")
cart.add(Item("tea", 450), 2)
print(format_price(cart.total()))
```

## Tests

Run `python -m unittest discover tests`.
""",
    "CHANGELOG.md": "# Changes\n\n## 0.3.0\n\n- Tax depends on the country.\n\n## 0.2.0\n\n- Items can be removed.\n",
    "shop/__init__.py": "",
    "shop/utils.py": '''\
"""Tax and the display of prices."""

TAX_RATES = {"DE": 0.19, "FR": 0.20, "NL": 0.21, "US": 0.0}


def with_tax(cents: int, country: str) -> int:
    if country not in TAX_RATES:
        raise ValueError(f"No tax rate for {country}")
    return round(cents * (1 + TAX_RATES[country]))


def format_price(cents: int, currency: str = "EUR") -> str:
    whole, rest = divmod(cents, 100)
    return f"{whole}.{rest:02d} {currency}"
''',
    "shop/cart.py": '''\
"""A customer's cart."""

from dataclasses import dataclass, field

from shop.utils import with_tax


@dataclass(frozen=True)
class Item:
    name: str
    cents: int


@dataclass
class Cart:
    country: str
    lines: dict[Item, int] = field(default_factory=dict)

    def add(self, item: Item, quantity: int = 1) -> None:
        if quantity < 1:
            raise ValueError("The quantity must be at least 1")
        self.lines[item] = self.lines.get(item, 0) + quantity

    def remove(self, item: Item) -> None:
        self.lines.pop(item, None)

    def subtotal(self) -> int:
        return sum(item.cents * quantity for item, quantity in self.lines.items())

    def total(self) -> int:
        return with_tax(self.subtotal(), self.country)
''',
    "tests/test_cart.py": """\
import unittest

from shop.cart import Cart, Item

TEA = Item("tea", 450)


class CartTest(unittest.TestCase):
    def test_total_includes_tax(self):
        cart = Cart("DE")
        cart.add(TEA, 2)
        self.assertEqual(cart.total(), 1071)

    def test_a_removed_item_costs_nothing(self):
        cart = Cart("US")
        cart.add(TEA)
        cart.remove(TEA)
        self.assertEqual(cart.total(), 0)
""",
}

_EXPORTS = '''\
"""Discount codes."""

from shop.discounts.rules import Discount, Fixed, Percent, lookup

__all__ = ["Discount", "Fixed", "Percent", "lookup"]
'''
_RULES = '''\
"""The kinds of discount, and the codes that customers can enter."""

from dataclasses import dataclass
from typing import Protocol


class Discount(Protocol):
    def off(self, subtotal: int) -> int:
        """How many cents to take off."""


@dataclass(frozen=True)
class Percent:
    percent: int

    def __post_init__(self) -> None:
        if not 0 < self.percent <= 100:
            raise ValueError("A percentage must be between 1 and 100")

    def off(self, subtotal: int) -> int:
        return subtotal * self.percent // 100


@dataclass(frozen=True)
class Fixed:
    cents: int
    minimum: int = 0

    def off(self, subtotal: int) -> int:
        return self.cents if subtotal >= self.minimum else 0


CODES: dict[str, Discount] = {
    "WELCOME": Percent(10),
    "FIVER": Fixed(500),
    "BULK": Fixed(2000, minimum=10000),
}


def lookup(code: str) -> Discount:
    try:
        return CODES[code.strip().upper()]
    except KeyError:
        raise ValueError(f"Unknown discount code {code!r}") from None
'''
_TESTS = """\
import unittest

from shop.cart import Cart, Item


def cart_of(cents, code):
    cart = Cart("US")
    cart.add(Item("tea", cents))
    cart.redeem(code)
    return cart


class DiscountTest(unittest.TestCase):
    def test_a_percentage(self):
        self.assertEqual(cart_of(1000, "welcome").total(), 900)

    def test_a_fixed_amount_never_goes_below_zero(self):
        self.assertEqual(cart_of(300, "FIVER").total(), 0)

    def test_a_minimum(self):
        self.assertEqual(cart_of(9999, "BULK").total(), 9999)
        self.assertEqual(cart_of(10000, "BULK").total(), 8000)

    def test_an_unknown_code(self):
        with self.assertRaises(ValueError):
            cart_of(1000, "FREE")
"""
_TOTAL = """\
    def redeem(self, code: str) -> None:
        self.discount = lookup(code)

    def total(self) -> int:
        subtotal = self.subtotal()
        off = self.discount.off(subtotal) if self.discount else 0
        return with_tax(subtotal - off, self.country)
"""
_MANUAL = """\
## Discounts

`cart.redeem("WELCOME")` applies a code before tax. A cart holds one code, and the last one counts. The codes are in
`shop/discounts/rules.py`.

## Tests"""
_RELEASE = "## 0.4.0\n\n- Carts take discount codes.\n- `shop.utils` is now `shop.prices`.\n\n## 0.3.0"

Step = tuple[str, dict]


def steps(root: Path) -> list[Step]:
    def on(tool: str, name: str, **args: object) -> Step:
        return tool, {"path": str(root / name), **args}

    def edit(name: str, *pairs: tuple[str, str]) -> Step:
        return on("edit_file", name, edits=[{"oldText": old, "newText": new} for old, new in pairs])

    def git(verb: str, **args: object) -> Step:
        return f"git_{verb}", {"repo_path": str(root), **args}

    return [
        git("status"),
        git("log", max_count=5),
        on("directory_tree", "", excludePatterns=[".git"]),
        on("read_text_file", "README.md"),
        on("search_files", "", pattern="**/*.py"),
        on("read_text_file", "shop/cart.py"),
        on("read_text_file", "shop/utils.py"),
        on("read_text_file", "tests/test_cart.py"),
        git("create_branch", branch_name="discounts"),
        git("checkout", branch_name="discounts"),
        on("create_directory", "shop/discounts"),
        on("write_file", "shop/discounts/__init__.py", content=_EXPORTS),
        on("write_file", "shop/discounts/rules.py", content=_RULES),
        edit(
            "shop/cart.py",
            ("from shop.utils", "from shop.discounts import Discount, lookup\nfrom shop.utils"),
            ("(default_factory=dict)\n", "(default_factory=dict)\n    discount: Discount | None = None\n"),
        ),
        edit(
            "shop/cart.py",
            ("    def total(self) -> int:\n        return with_tax(self.subtotal(), self.country)\n", _TOTAL),
        ),
        on("write_file", "tests/test_discounts.py", content=_TESTS),
        on("read_text_file", "shop/cart.py"),
        edit("shop/discounts/rules.py", ("return self.cents if", "return min(self.cents, subtotal) if")),
        git("diff_unstaged"),
        git("add", files=["shop", "tests"]),
        git("commit", message="Add discount codes to carts"),
        ("move_file", {"source": str(root / "shop/utils.py"), "destination": str(root / "shop/prices.py")}),
        edit("shop/cart.py", ("from shop.utils import", "from shop.prices import")),
        edit("README.md", ("## Tests", _MANUAL)),
        on("write_file", "CHANGELOG.md", content=PROJECT["CHANGELOG.md"].replace("## 0.3.0", _RELEASE)),
        edit("pyproject.toml", ('version = "0.3.0"', 'version = "0.4.0"')),
        git("status"),
        git("add", files=["."]),
        git("commit", message="Rename utils to prices, and describe 0.4.0"),
        git("log", max_count=3),
    ]
