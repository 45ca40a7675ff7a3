"""Writes table.tsv from the data of the Python package genai-prices, with the prices that hold today.

usage: uv run --with genai-prices host/agents/src/backends/prices/update.py
"""

import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices.data import providers  # type: ignore[import-not-found]

# The long section comes last, so that a search for any other never passes through it.
HOSTS = {
    "anthropic": "api.anthropic.com",
    "openai": "api.openai.com",
    "google": "generativelanguage.googleapis.com",
    "cerebras": "api.cerebras.ai",
    "deepseek": "api.deepseek.com",
    "fireworks": "api.fireworks.ai",
    "groq": "api.groq.com",
    "mistral": "api.mistral.ai",
    "moonshotai": "api.moonshot.ai",
    "together": "api.together.xyz",
    "x-ai": "api.x.ai",
    "openrouter": "openrouter.ai",
}
RATES = ["input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "web_searches_kcount"]
FORMS = {"equals": "{}", "starts_with": "{}*", "ends_with": "*{}", "contains": "*{}*"}


def patterns(clause: Any) -> list[str]:
    """The clause as patterns. One that cannot be written so is left out, and its models have no price."""
    if hasattr(clause, "or_"):
        return [pattern for inner in clause.or_ for pattern in patterns(inner)]
    if hasattr(clause, "regex"):
        text = re.sub(r"\\d(?:\{(\d+)\})?", lambda digits: "#" * int(digits[1] or 1), clause.regex)
        text = text.replace("\\.", ".").replace("[-@]", "-")
        simple = re.fullmatch(r"\^([\w#./:-]+)(\$?)", text)
        return [simple[1] + ("" if simple[2] else "*")] if simple else []
    return [form.format(getattr(clause, name).lower()) for name, form in FORMS.items() if hasattr(clause, name)]


def rate(price: Any, tokens: int) -> Any:
    """The rate for a request with this many tokens of input."""
    if not hasattr(price, "tiers"):
        return price
    return ([price.base] + [tier.price for tier in price.tiers if tokens > tier.start])[-1]


def columns(model: Any) -> list[str]:
    """The rates of each tier. Where they change with the hour, these are the highest."""
    today = datetime.now(UTC)
    hours = [model.get_prices(today.replace(hour=hour)) for hour in range(24)]
    dearest = max(hours, key=lambda prices: rate(vars(prices).get("input_mtok"), 0) or 0)
    prices = [vars(dearest).get(name) for name in RATES]
    if prices[0] is None or prices[1] is None:
        return []
    starts = sorted({0} | {tier.start + 1 for price in prices for tier in getattr(price, "tiers", [])})
    tiers = [[start] + [rate(price, start) for price in prices] for start in starts]
    return [" ".join("-" if figure is None else str(figure) for figure in tier) for tier in tiers]


lines = [f"Written by update.py from genai-prices {version('genai-prices')}, by Pydantic. Its terms are in LICENSE."]
for name, host in HOSTS.items():
    lines += ["", f"[{host}]"]
    for model in next(provider for provider in providers if provider.id == name).models:
        names = patterns(model.match) or [model.id.lower()]
        tiers = columns(model)
        if tiers:
            lines.append("\t".join([" ".join(names), *tiers]))
Path(__file__).with_name("table.tsv").write_text("\n".join(lines) + "\n")
