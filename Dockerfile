ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
# In one piece: batchscope/ holds relative links to the four folders beside it.
COPY . .
# Compiled now, since nothing can write beside the code at run time.
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
RUN python -m pip install --constraint requirements.lock uv \
    && uv venv --python python /opt/batchscope \
    && uv pip install --python /opt/batchscope --constraints requirements.lock ".[all]"

FROM ${BASE}
RUN groupadd --gid 10001 batchscope \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home --shell /usr/sbin/nologin batchscope \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /opt/batchscope /opt/batchscope
ENV PATH=/opt/batchscope/bin:$PATH BATCHSCOPE_DATA=/data PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["batchscope"]
CMD ["--help"]
