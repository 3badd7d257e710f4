# `indexer serve --watch` for the photos in /photos. See docs/nas.md.
# --build-arg DEVICE=cuda adds NVIDIA's libraries, for a container that is given a GPU.
ARG BUILD_IMAGE=mambaorg/micromamba:2
ARG BASE_IMAGE=debian:bookworm-slim

FROM $BUILD_IMAGE AS build
ARG DEVICE=cpu
USER root
COPY environment.yml /source/
RUN case "$DEVICE" in \
      cpu) set -- --file /source/environment.yml ;; \
      cuda) set -- --channel conda-forge python=3.12 pip ;; \
      *) echo "DEVICE is cpu or cuda, not $DEVICE." >&2; exit 2 ;; \
    esac && micromamba create --yes --quiet --prefix /opt/indexer "$@" && micromamba clean --yes --force-pkgs-dirs
COPY pyproject.toml README.md LICENSE /source/
COPY migrations /source/migrations
COPY indexer /source/indexer
RUN /opt/indexer/bin/pip install --quiet --no-cache-dir /source

FROM $BASE_IMAGE
COPY --from=build /opt/indexer /opt/indexer
# Any user can be given in place of 1000. All that is written lies in /data.
RUN install -d /photos && install -d -m 1777 /data
ENV PATH=/opt/indexer/bin:$PATH HOME=/data XDG_DATA_HOME=/data XDG_CACHE_HOME=/data/cache LANG=C.UTF-8
USER 1000:1000
VOLUME /data
EXPOSE 8765
HEALTHCHECK --interval=60s --timeout=30s --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["indexer"]
CMD ["serve", "--host", "0.0.0.0", "--watch", "/photos"]
