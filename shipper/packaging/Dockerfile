# The shipper alone. This file has not been built or tested. From the repository's root:
#   docker build -f shipper/packaging/Dockerfile -t wal2bq .
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates binutils libc6-dev make pkg-config \
    libpq-dev libglib2.0-dev libcurl4-openssl-dev libnghttp2-dev \
    libjson-c-dev libssl-dev libisal-dev libmicrohttpd-dev libsystemd-dev
# Debian 12 has no package of GCC 16.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY shipper/packaging/install-gcc /usr/local/bin/
RUN install-gcc /opt/gcc-16
ENV PATH=/opt/gcc-16/bin:$PATH
WORKDIR /src
COPY Makefile toolchain.mk META.json ./
COPY plugin/format plugin/format
COPY sql sql
COPY shipper shipper
RUN make shipper

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    libpq5 libglib2.0-0 libcurl4 libnghttp2-14 libjson-c5 libssl3 libisal2 libmicrohttpd12 libsystemd0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/shipper/wal2bq /usr/local/bin/
USER nobody
ENTRYPOINT ["wal2bq"]
CMD ["--help"]
