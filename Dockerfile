# Run scripts/package.sh first. The wheel needs no CUDA image: `--gpus all` brings the driver.
FROM python:3.13-slim
RUN --mount=type=bind,source=dist,target=/dist pip install --no-cache-dir /dist/reprise-*.whl
RUN useradd --create-home reprise && install -d -o reprise /models
USER reprise
ENV HF_HOME=/models NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME /models
EXPOSE 8000
ENTRYPOINT ["reprise"]
