# Set PHOTOS to the photos' folder, here or in a file .env beside this one. See docs/nas.md.
services:
  indexer:
    build:
      context: .
      dockerfile: Containerfile
      args:
        DEVICE: ${DEVICE:-cpu}
        BUILD_IMAGE: ${BUILD_IMAGE:-mambaorg/micromamba:2}
        BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
    user: ${PHOTOS_USER:-1000:1000} # One that may read the photos.
    environment:
      TZ: ${TZ:-UTC}
      INDEXER_MODEL: ${MODEL:-}
    ports:
      - ${PORT:-8765}:8765
    volumes:
      - type: bind
        source: ${PHOTOS:?Set PHOTOS to the folder of your photos}
        target: /photos
        read_only: true
      - data:/data
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  data:
