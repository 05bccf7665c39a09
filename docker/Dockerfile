# From the repository's root:
#   docker build -f docker/Dockerfile -t lightning-ctx:cpu .
#   docker build -f docker/Dockerfile -t lightning-ctx:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM python:3.14-slim AS base
ARG TORCH=2.16.0
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

FROM base AS torch-cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "torch==$TORCH"

# PyPI's torch brings CUDA and NCCL with it; the host gives the driver.
FROM base AS torch-cuda
RUN pip install "torch==$TORCH"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM torch-${DEVICE}
COPY pyproject.toml README.md /source/
COPY experiments /source/experiments
COPY lightning_ctx /source/lightning_ctx
RUN pip install /source \
    && useradd --uid 1000 lightning \
    && install -d -o lightning /data /work /work/runs

# With these, the image also runs under any `--user`, which has no home and no name in it.
ENV HOME=/tmp USER=lightning LIGHTNING_CTX_CACHE=/work/runs/.cache
USER 1000
WORKDIR /work
VOLUME ["/data", "/work/runs"]
ENTRYPOINT ["lightning-ctx"]
CMD ["run"]
