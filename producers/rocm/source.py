"""ROCm's row in the table of sources."""

from batchscope.producers.files.formats import Folders, Format


def formats() -> list[Format]:
    from batchscope.producers.rocm import layouts, workload

    return [Folders(workload.recognises, workload.read_all, workload.others_in, layouts.stray)]
