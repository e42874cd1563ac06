# A worker image with no Python in it. Build it from the repository's root:
#   docker build -f examples/kubernetes/Dockerfile -t tensorwire .
FROM golang:1.26-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-dev python3-venv
COPY . /source
RUN python3 -m venv /env && /env/bin/pip install /source \
    && cd /env/lib/python3*/site-packages \
    && mkdir -p /out/bin \
    && cp tensorwire/bin/tensorwire /out/bin \
    && cp -r scipy_openblas32 /out \
    && if [ -d scipy_openblas32.libs ]; then cp -r scipy_openblas32.libs /out; fi

FROM debian:bookworm-slim
COPY --from=build /out /opt/tensorwire
ENV PATH=/opt/tensorwire/bin:$PATH TENSORWIRE_OPENBLAS=/opt/tensorwire/scipy_openblas32/lib
USER 65532:65532
ENTRYPOINT ["tensorwire"]
CMD ["worker"]
