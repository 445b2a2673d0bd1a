"""How far a search server's tier of hours has come."""

from batchscope.schemas.documents import Collection

TIERS = Collection("tiers", {"time": "date"})
