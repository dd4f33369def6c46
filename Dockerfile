# The full image has the C++ compiler that hnswlib needs.
FROM python:3.11-bookworm AS build

# hnswlib would otherwise be compiled for this machine's CPU, and crash on an older one.
ENV HNSWLIB_NO_NATIVE=1 \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_PROJECT_ENVIRONMENT=/opt/nearfar/venv \
    UV_PYTHON_DOWNLOADS=never
RUN pip install --no-cache-dir uv==0.14.0

WORKDIR /build
# The libraries have a layer of their own, which a change to the code leaves alone.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-workspace
COPY . .
RUN uv sync --locked --no-dev --no-editable \
    && HF_HOME=/build/hub /opt/nearfar/venv/bin/python docker/image/copy_models.py /opt/nearfar


FROM python:3.11-slim-bookworm

# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 /data /secrets/nearfar /secrets/postgres /secrets/grafana
COPY --from=build /opt/nearfar /opt/nearfar
COPY docker/image/health_check.py docker/image/make_secrets.py /opt/nearfar/

# HOME is where another model, if one is chosen, is downloaded to.
ENV PATH=/opt/nearfar/venv/bin:$PATH \
    HOME=/data \
    NEARFAR_DATA_DIR=/data \
    NEARFAR_EMBEDDING_BUNDLE=/opt/nearfar \
    NEARFAR_HOST=0.0.0.0 \
    NEARFAR_PORT=8000
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "/opt/nearfar/health_check.py"]
ENTRYPOINT ["nearfar"]
CMD ["serve"]
