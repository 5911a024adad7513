# Production on one machine, behind a TLS proxy of yours. The settings go in .env: see docs/deploy.md.
name: quittance

x-quittance: &quittance
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgresql://quittance:${POSTGRES_PASSWORD:?Set it in .env}@postgres/quittance
    REDIS_URL: redis://redis/0

x-process: &process
  <<: *quittance
  restart: unless-stopped
  stop_grace_period: 30s  # Enough for a provider call in flight to end.
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  web:
    <<: *process
    command: quittance web --host 0.0.0.0 --port 8000
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health/ready')"]
      start_period: 30s

  worker:
    <<: *process
    command: quittance worker

  beat:
    <<: *process
    command: quittance beat

  migrate:
    <<: *quittance
    command: quittance migrate
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: quittance
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    shm_size: 1gb
    healthcheck:
      # Over TCP, which stays closed while the image is still making the database.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=quittance]
      interval: 2s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  postgres:
