# Any Debian-based image with Rust and CA certificates will do.
ARG BUILD_IMAGE=rust:1.95-bookworm

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY src src
RUN cargo build --release --locked --bin kamus
# The final image holds the binary, the shared libraries that it loads, and the CA roots.
RUN install -D target/release/kamus /image/usr/local/bin/kamus \
 && ldd target/release/kamus | grep -o '/[^ ]*' | xargs -I{} install -D {} /image{} \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

COPY LICENSE /image/usr/share/licenses/kamus/
COPY scripts/licences scripts/
RUN scripts/licences /image/usr/share/licenses/kamus/third-party

FROM scratch AS runtime
COPY --from=build /image /
ENV PATH=/usr/local/bin
# A fixed threshold makes glibc return large buffers to the kernel, instead of keeping them for reuse.
ENV MALLOC_MMAP_THRESHOLD_=131072
# Numeric, so that runAsNonRoot can check it. Any other UID works as well.
USER 65532:65532

# In place of Kamus's init container: docker build --target init
FROM runtime AS init
ENTRYPOINT ["/usr/local/bin/kamus", "init"]

FROM runtime AS kamus
EXPOSE 9999
ENTRYPOINT ["/usr/local/bin/kamus"]
