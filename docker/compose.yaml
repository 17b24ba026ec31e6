# Needs docker/.env with POSTGRES_PASSWORD. See docs/installing.md.
name: meshwright

services:
  meshwright:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    # Any further settings.
    env_file: .env
    environment:
      DATABASE_URL: postgres://meshwright@postgres/meshwright
      # In the URL it would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
      # From your shell or from .env, where set.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      # Holds the encryption key: without it, the secrets in the database cannot be read.
      - data:/var/lib/meshwright
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: meshwright
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=meshwright]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data

volumes:
  data:
  postgres:
