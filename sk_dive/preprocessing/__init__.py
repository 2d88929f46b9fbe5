"""Turn a table of numbers, categories, texts, times and gaps into numbers."""

from sk_dive._data.saving import publish
from sk_dive.preprocessing._encoder import TableEncoder

__all__ = ["TableEncoder"]

publish(__name__)
