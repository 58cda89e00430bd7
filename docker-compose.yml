# Upsweep with Prometheus and Grafana, on this host's loopback address. See docs/deploying.md.
#
#   docker compose up --wait                   a server on 50051, the dashboard on 3000
#   docker compose --profile gpu up --wait     also a server with the GPUs, on 50052
#   docker compose --profile load up           also some load, to fill the dashboard
name: upsweep

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Docker's default never rotates its files.

x-checks: &checks
  interval: 5s
  timeout: 3s
  start_period: 2m

x-server: &server
  <<: *confined
  image: upsweep:0.1.0
  restart: unless-stopped
  # The server's limits on memory follow this one.
  mem_limit: ${UPSWEEP_MEMORY:-4G}
  # Longer than the server's --grace-period and the 5 seconds that it may take after it.
  stop_grace_period: 40s
  networks:
    default:
      # Resolves to every server that runs, for Prometheus and for the load.
      aliases: [upsweep]
  healthcheck:
    <<: *checks
    test: [CMD, curl, --fail, --silent, --show-error, --noproxy, "*", "http://127.0.0.1:9464/readyz"]

services:
  # Calls need no TLS and no token, as only this host can reach the published ports.
  server:
    <<: *server
    pull_policy: build
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [UPSWEEP_CUDA, UPSWEEP_CUDA_ARCH, UPSWEEP_JOBS]
    command: [--insecure, --devices=cpu, --grace-period=30s]
    ports: ["127.0.0.1:50051:50051"]

  server-gpu:
    <<: *server
    profiles: [gpu]
    pull_policy: never
    command: [--insecure, --devices=gpu, --grace-period=30s]
    ports: ["127.0.0.1:50052:50051"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  load:
    <<: *confined
    profiles: [load]
    image: upsweep:0.1.0
    pull_policy: never
    entrypoint: [upsweep, load, --server=upsweep:50051]
    command:
      - --duration=${UPSWEEP_LOAD_DURATION:-5m}
      - --rate=200
      - --poisson
      - --op=sum,max,logsumexp,histogram
      - --size=4KiB=90,1MiB=9,8MiB=1
      - --transport=auto=9,resident=1
    depends_on:
      server: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/helm/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      # There is no account, and so no password. A visitor can look, and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/upsweep.json
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    volumes:
      - ./deploy/compose/grafana-datasources.yml:/etc/grafana/provisioning/datasources/upsweep.yml:ro
      - ./deploy/compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/upsweep.yml:ro
      - ./deploy/helm/monitoring/dashboard.json:/etc/grafana/dashboards/upsweep.json:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: {condition: service_healthy}

volumes:
  prometheus:
  grafana:
