# A Redis that keeps every write it acknowledges, and a PostgreSQL for collections or for everything.
# See docs/guides/go-to-production.md.
services:
  redis:
    image: redis:8
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      # The append-only file has it all, and a snapshot that failed would stop writes.
      - --save
      - ""
      - --maxmemory
      - 1gb
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?choose a password for Redis}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - data:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  # Started alone by `docker compose up postgres`, and beside Redis by `docker compose --profile collections up`.
  postgres:
    image: pgvector/pgvector:pg18
    profiles: [collections]
    environment:
      POSTGRES_USER: flow_memory
      # The server refuses to start without one.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - collections:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --username, flow_memory]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  data:
  collections:
