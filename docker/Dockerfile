# From the repository's root: docker build -f docker/Dockerfile -t meshwright .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/meshwright /meshwright

FROM debian:bookworm-slim AS helm
ARG HELM_VERSION=4.2.0
ARG TARGETARCH
ARG ARCHIVE=helm-v${HELM_VERSION}-linux-${TARGETARCH}.tar.gz
WORKDIR /download
ADD https://get.helm.sh/${ARCHIVE} https://get.helm.sh/${ARCHIVE}.sha256sum ./
RUN sha256sum --check "${ARCHIVE}.sha256sum" && tar -xzf "${ARCHIVE}" --strip-components=1

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/meshwright meshwright
COPY --from=helm /download/helm /usr/local/bin/helm
COPY --from=build /meshwright /usr/local/bin/meshwright
USER 10001:10001
ENV MESHWRIGHT_DATA_DIR=/var/lib/meshwright \
    MESHWRIGHT_LISTEN=0.0.0.0:8080
EXPOSE 8080
# As process 1, tini reaps orphaned child processes.
ENTRYPOINT ["tini", "--", "meshwright"]
CMD ["serve"]
