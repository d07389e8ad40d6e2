# One gateway with Prometheus and Grafana. compose.cluster.yaml adds Redis and a second replica.
# Run `toolcrib key new agent` and `toolcrib key admin`, and put their digests in .env.
name: toolcrib

services:
  toolcrib:
    build:
      context: ../..
      target: runtimes
    environment:
      AGENT_KEY_SHA256: ${AGENT_KEY_SHA256:?set it to the digest that `toolcrib key new agent` prints}
      ADMIN_KEY_SHA256: ${ADMIN_KEY_SHA256:?set it to the digest that `toolcrib key admin` prints}
    ports:
      - 127.0.0.1:8750:8750
      - 127.0.0.1:8751:8751
    volumes:
      # A folder, since a mounted file stays as it was when an editor replaces it.
      - ./toolcrib:/etc/toolcrib:ro
      - state:/var/lib/toolcrib
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 45s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/toolcrib.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../grafana/toolcrib.json:/etc/grafana/toolcrib.json:ro
    restart: unless-stopped

volumes:
  state:
  prometheus:
