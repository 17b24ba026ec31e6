# From the repository's root: docker build -f docker/Dockerfile -t meshwright .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked,id=meshwright-${TARGETARCH} \
    cargo build --release --locked --bin meshwright && cp target/release/meshwright /meshwright

FROM debian:bookworm-slim AS helm
ARG HELM_VERSION=4.2.0
ARG TARGETARCH
ARG ARCHIVE=helm-v${HELM_VERSION}-linux-${TARGETARCH}.tar.gz
WORKDIR /download
ADD https://get.helm.sh/${ARCHIVE} https://get.helm.sh/${ARCHIVE}.sha256sum ./
RUN sha256sum --check "${ARCHIVE}.sha256sum" && tar -xzf "${ARCHIVE}" --strip-components=1 --no-same-owner

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 meshwright \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/meshwright meshwright \
    && install --directory --owner=10001 --group=10001 --mode=0700 /var/lib/meshwright
COPY --from=helm /download/helm /usr/local/bin/helm
COPY --from=build /meshwright /usr/local/bin/meshwright
COPY LICENSE /usr/share/doc/meshwright/LICENSE
USER 10001:10001
ENV MESHWRIGHT_DATA_DIR=/var/lib/meshwright \
    MESHWRIGHT_LISTEN=0.0.0.0:8080
EXPOSE 8080
# As process 1, tini reaps orphaned child processes.
ENTRYPOINT ["tini", "--", "meshwright"]
CMD ["serve"]
