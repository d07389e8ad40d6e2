# docker build -t toolcrib .                             The gateway alone, for remote servers.
# docker build -t toolcrib:runtimes --target runtimes .  With Node.js, Python and uv, for stdio servers.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
# Cargo wants every target that the manifest names to exist.
COPY benches benches
RUN cargo build --release --locked --bin toolcrib
RUN mkdir /state
# The embedding model. `--build-arg HF_ENDPOINT=URL` names a mirror of Hugging Face.
ARG HF_ENDPOINT
RUN TOOLCRIB_MODEL_DIR=/model target/release/toolcrib model pull

FROM node:22-bookworm-slim AS runtimes
# tini collects the processes that a server's launcher leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --home-dir /var/lib/toolcrib --no-create-home toolcrib
COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /uvx /usr/local/bin/
COPY --from=build /src/target/release/toolcrib /usr/local/bin/
COPY --from=build /model /usr/local/share/toolcrib/model
COPY --from=build --chown=65532:65532 /state /var/lib/toolcrib
ENV HOME=/var/lib/toolcrib TOOLCRIB_MODEL_DIR=/usr/local/share/toolcrib/model TOOLCRIB__SERVER__LISTEN=0.0.0.0:8750 TOOLCRIB__ADMIN__LISTEN=0.0.0.0:8751
USER 65532:65532
WORKDIR /etc/toolcrib
EXPOSE 8750 8751
ENTRYPOINT ["tini", "--", "toolcrib"]
CMD ["serve"]

FROM gcr.io/distroless/cc-debian12:nonroot AS gateway
COPY --from=build /src/target/release/toolcrib /usr/local/bin/
COPY --from=build /model /usr/local/share/toolcrib/model
COPY --from=build --chown=65532:65532 /state /var/lib/toolcrib
ENV HOME=/var/lib/toolcrib TOOLCRIB_MODEL_DIR=/usr/local/share/toolcrib/model TOOLCRIB__SERVER__LISTEN=0.0.0.0:8750 TOOLCRIB__ADMIN__LISTEN=0.0.0.0:8751
USER 65532:65532
WORKDIR /etc/toolcrib
EXPOSE 8750 8751
ENTRYPOINT ["toolcrib"]
CMD ["serve"]
