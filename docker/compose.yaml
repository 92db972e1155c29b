# POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up --build
name: rlhf

x-rlhf: &rlhf
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      TORCH_INDEX: ${TORCH_INDEX:-}
  environment:
    RLHF_DB: postgresql://rlhf@database/rlhf
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database, as POSTGRES_PASSWORD}
  depends_on:
    database:
      condition: service_healthy
  init: true
  restart: unless-stopped
  healthcheck:
    test: [CMD, rlhf, runs]
    interval: 60s
    timeout: 20s
    start_period: 30s

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: rlhf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database, as POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rlhf]
      interval: 5s
      retries: 12

  web:
    <<: *rlhf
    command:
      - serve
      - --no-browser
      - --no-helpers
      - --host=0.0.0.0
      - --port=8642
      - --public-url=${PUBLIC_URL:-http://127.0.0.1:8642}
    ports:
      - 127.0.0.1:8642:8642 # for this machine, or a TLS proxy on it
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8642/health')"]
      interval: 15s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *rlhf
    command: [worker]

  trainer:
    <<: *rlhf
    command:
      - train
      - ${TASK:-hopper-backflip}
      - --name=${RUN:-study}
      - --or-resume
      - --no-helpers
      - --public-url=${PUBLIC_URL:-http://127.0.0.1:8642}
    restart: on-failure:10
    stop_grace_period: 60s

volumes:
  database:
