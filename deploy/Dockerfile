# From the repository root: docker build -f deploy/Dockerfile -t comove .
FROM python:3.15-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/comove
WORKDIR /source
COPY requirements.txt ./
RUN /opt/comove/bin/pip install --only-binary :all: -r requirements.txt
COPY . ./
RUN /opt/comove/bin/pip install --no-deps .

FROM python:3.15-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/comove --no-create-home comove \
    && install -d -o comove -g comove -m 700 /var/lib/comove
COPY --from=build /opt/comove /opt/comove
# numba's cache is on the state volume, so only the first start compiles.
ENV PATH=/opt/comove/bin:$PATH \
    COMOVE_STATE=/var/lib/comove \
    NUMBA_CACHE_DIR=/var/lib/comove/numba \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/comove
VOLUME /var/lib/comove
EXPOSE 9808
HEALTHCHECK --start-period=2m \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:9808/healthz')"]
ENTRYPOINT ["comove"]
# Listening on all interfaces requires COMOVE_TOKEN.
CMD ["watch", "--listen", "0.0.0.0:9808"]
