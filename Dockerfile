ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

FROM ${GO_IMAGE} AS build
# MAIN is the package that calls runner.Main.
ARG MAIN=./cmd/runner
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -tags timetzdata -ldflags=-s -o /out/runner "$MAIN" && mkdir /out/empty

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/runner /runner
COPY --from=build --chown=65532:65532 /out/empty /data
USER 65532:65532
# A container that was given no brokers must not look healthy while it keeps nothing.
ENV FRESHET_REQUIRE_BROKERS=true FRESHET_DATA_DIR=/data TMPDIR=/data
ENTRYPOINT ["/runner"]
