"""Documents of an HTCondor pool. `docs/htcondor-documents.md` describes the fields."""

from batchscope.schemas.collections import jobs
from batchscope.schemas.documents import Collection, FieldType

# An ad's attributes by lower-case name, each in the object for its value's type, so that types never clash.
ATTRIBUTE_OBJECTS: dict[str, FieldType] = {"numbers": "double", "texts": "keyword", "flags": "boolean"}

_OF_CURRENT_ADS: dict[str, FieldType] = {"changed_at": "date", "digest": "keyword"}

_OF_EVERY_JOB: dict[str, FieldType] = {
    **jobs.FIELDS,
    "schedd": "keyword",
    "universe": "keyword",
    "site": "keyword",
    "slot": "keyword",
    "starts": "long",
    "hold_reason": "text",
    "remove_reason": "text",
    "other_attributes": "keyword",
    "ad": "stored",
}

JOBS = Collection(
    "condor-jobs",
    {**_OF_EVERY_JOB, **_OF_CURRENT_ADS, "status_since": "date", "hold_code": "long"},
    ATTRIBUTE_OBJECTS,
)
HISTORY = Collection("condor-history", _OF_EVERY_JOB, ATTRIBUTE_OBJECTS, compressed=True)
RUNS = Collection("condor-runs", _OF_EVERY_JOB, ATTRIBUTE_OBJECTS, compressed=True)

SLOTS = Collection(
    "condor-slots",
    {
        **_OF_CURRENT_ADS,
        "cluster": "keyword",
        "user": "keyword",
        "group": "keyword",
        "slot": "keyword",
        "collector": "keyword",
        "machine": "keyword",
        "type": "keyword",
        "state": "keyword",
        "activity": "keyword",
        "cpus": "double",
        "gpus": "double",
        "memory_bytes": "double",
        "disk_bytes": "double",
        "ad": "stored",
    },
    ATTRIBUTE_OBJECTS,
)

# For each cluster and section, the newest poll that has reached JOBS or SLOTS, and which sink wrote it.
# A poll with `whole_ads = false` is noted too, so that lists can say that its jobs are missing.
POLLS = Collection(
    "condor-polls", {"cluster": "keyword", "section": "keyword", "polled_at": "date", "writer": "keyword"}
)

# The job attributes that have a field of their own, each with the user whose job brought it.
ATTRIBUTES = Collection("condor-attributes", {"object": "keyword", "name": "keyword", "user": "keyword"})
