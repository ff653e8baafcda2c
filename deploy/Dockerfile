# Build from the repository's root: docker build -f deploy/Dockerfile -t cutonce .
# The base needs glibc, as the CEL library has no wheels for Alpine.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY adapters adapters
COPY policies policies
COPY proxy proxy
RUN python -m venv /opt/cutonce && /opt/cutonce/bin/pip install --no-cache-dir '.[otel,postgres,slack]'

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /var/lib/cutonce --shell /usr/sbin/nologin cutonce \
 && install -d -o cutonce -g cutonce -m 0700 /var/lib/cutonce
COPY --from=build /opt/cutonce /opt/cutonce
# With no other ledger named, it is /var/lib/cutonce/ledger.db.
ENV PATH=/opt/cutonce/bin:$PATH \
    CUTONCE_POLICY=/etc/cutonce/cutonce.yaml \
    XDG_STATE_HOME=/var/lib
# A number, so that Kubernetes can check `runAsNonRoot`.
USER 10001
WORKDIR /var/lib/cutonce
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8787/readyz')"]
ENTRYPOINT ["cutonce"]
CMD ["serve", "--listen", "0.0.0.0:8787"]
