# sbx, for CI runners. docs/ci.md says how to run it.
ARG BUILD_IMAGE=docker.io/library/golang:1.26-bookworm
# Debian, Ubuntu, or an image built on either.
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/sbx ./cmd/sbx

FROM ${BASE_IMAGE}
USER root
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 sbx \
 && useradd --create-home --uid 10001 --gid sbx sbx \
 && install -d -o sbx -g sbx /workspace \
 && chmod 1777 /home/sbx
COPY --from=build /out/sbx /usr/local/bin/sbx
# The home directory is open to any uid, so that --user can name the checkout's owner.
ENV HOME=/home/sbx
USER 10001:10001
WORKDIR /workspace
# No ENTRYPOINT: CI systems start a shell in the image.
CMD ["sbx", "doctor"]
