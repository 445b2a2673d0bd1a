"""History ads, as HTCondor writes them and as the product stores them."""

from batchscope.consumers.condor.history import documents
from batchscope.producers.condor.classads import ClassAd
from batchscope.producers.condor.history import records
from batchscope.runtime.settings import Settings
from batchscope.schemas.history import HistoryBatch
from tests.support.condor import only

T0 = 1_700_000_000


def ended(number=1, **changes):
    """A job that waited 100 s, and then kept one of its two cores busy for an hour. None removes an attribute."""
    ad = {
        "ClusterId": number,
        "ProcId": 0,
        "GlobalJobId": f"s#{number}.0#{T0}",
        "Owner": "ann",
        "JobStatus": 4,
        "JobUniverse": 5,
        "QDate": T0,
        "JobStartDate": T0 + 100,
        "CompletionDate": T0 + 3700,
        "EnteredCurrentStatus": T0 + 3701,
        "RequestCpus": 2,
        "RequestMemory": 1000,
        "ResidentSetSize_RAW": 256_000,
        "RemoteWallClockTime": 3600.0,
        "CommittedTime": 3600,
        "RemoteUserCpu": 3000.0,
        "RemoteSysCpu": 600.0,
        "ExitCode": 0,
    }
    return {name: value for name, value in (ad | changes).items() if value is not None}


def items_of(*ads):
    return list(records.batches(((ClassAd(ad), False) for ad in ads), Settings()))


def bodies_of(*ads):
    return [document.body for batch in only(HistoryBatch, items_of(*ads)) for document in documents(batch)]


def ids_in(items):
    return [ad.id.partition("@")[0] for batch in only(HistoryBatch, items) for ad in batch.ads if ad.run is None]
