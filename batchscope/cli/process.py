"""`batchscope process`."""

from batchscope.cli import options
from batchscope.schemas.errors import BatchscopeError


def process(
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Run a Faust worker, from raw topics to statistics.

    Start more, each with its own data folder, to share the work. The folder is only a cache of what Kafka holds.
    """
    settings = options.start_service(config, kafka=kafka, prefix=prefix, data=data)
    options.answer_probes(settings)
    try:
        from batchscope.processors.worker import app
    except ModuleNotFoundError as error:
        fix = "In batchscope's folder, run: pip install '.[process]'"
        raise BatchscopeError("process", f"{error.name} is not installed", fix) from error
    app.run(settings)
    options.finish(service=True)
