FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/rvobserver/rvobserver/cmd/internal/cli.version=$VERSION" \
    -o /out/rvobserver ./cmd/rvobserver

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/rvobserver /usr/local/bin/rvobserver
USER 65532:65532
EXPOSE 8379
ENTRYPOINT ["/usr/local/bin/rvobserver"]
