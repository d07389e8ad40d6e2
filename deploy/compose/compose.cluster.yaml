# docker compose -f compose.yaml -f compose.cluster.yaml up
# Two replicas that share state in Redis. Each takes one of the ports of each range.
services:
  toolcrib:
    scale: 2
    depends_on: [redis]
    environment:
      TOOLCRIB__CLUSTER__REDIS_URL: redis://redis:6379
      TOOLCRIB__CLUSTER__SECRET: ${CLUSTER_SECRET:?set it to the output of `openssl rand -hex 32`}
    ports: !override
      - 127.0.0.1:8760-8761:8750
      - 127.0.0.1:8770-8771:8751

  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes"]
    volumes:
      - redis:/data
    restart: unless-stopped

volumes:
  redis:
