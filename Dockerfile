# Untried: no test builds or runs this image. See docs/install.md.
FROM rust:1-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --package waybillmq

FROM debian:trixie-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -r /var/lib/apt/lists \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /source/target/release/waybill /usr/local/bin/
USER 10001:10001
ENV WAYBILL_DATA_DIR=/data WAYBILL_BIND=0.0.0.0
ENTRYPOINT ["waybill"]
CMD ["serve"]
