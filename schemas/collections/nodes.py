"""Nodes, their agents and alerts in a store. `docs/fields.md` describes the fields."""

from batchscope.schemas.documents import Collection

# A node's record is renewed at least once an hour, and its agent's this often.
AGENT_RENEWAL_SECONDS = 300
# States in which a node takes no new job until an operator acts.
OUT_OF_SERVICE = ("down", "drained", "draining", "fail", "failing", "inval", "absent")

NODES = Collection(
    "nodes",
    {
        **dict.fromkeys(("cluster", "node", "scheduler", "state"), "keyword"),
        "reason": "text",
        **dict.fromkeys(("since", "seen_at"), "date"),
        **dict.fromkeys(("cpus", "gpus", "memory_bytes"), "double"),
        **dict.fromkeys(("allocated_cpus", "allocated_gpus", "allocated_memory_bytes"), "double"),
    },
    indexes=(("cluster", "node"), ("state",)),
)
# The last minute in which each node's host agent was heard.
AGENTS = Collection(
    "agents", {"cluster": "keyword", "node": "keyword", "seen_at": "date"}, indexes=(("seen_at",), ("cluster", "node"))
)
ALERTS = Collection(
    "alerts",
    {
        **dict.fromkeys(("rule", "cluster", "job", "user", "account", "node"), "keyword"),
        **dict.fromkeys(("time", "ended_at"), "date"),
        **dict.fromkeys(("evidence", "cost", "fix"), "text"),
    },
    indexes=(("ended_at",), ("-time",)),
    columns=("user", "account"),
)
# One document: when the alert service last went through the rules, and what it had to say then.
ALERT_ROUNDS = Collection("alert-rounds", {"time": "date"})
