# From the top of the repository: docker build -f docker/Dockerfile -t dedup-gate .
FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends libclang-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# The cache mounts keep the compiled RocksDB, which takes most of the first build's time.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin dedup-gate \
    && strip -o /dedup-gate target/release/dedup-gate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcurl4 libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/dedup-gate
COPY --from=build /dedup-gate /usr/local/bin/dedup-gate
USER 10001:10001
# This puts the default state directory, ./state, on the volume.
WORKDIR /var/lib/dedup-gate
VOLUME /var/lib/dedup-gate
ENV DEDUP_GATE_HTTP__LISTEN=0.0.0.0:9464
EXPOSE 9464
ENTRYPOINT ["dedup-gate"]
CMD ["run"]
