# POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose -f docker/compose.yaml up --build
# Keep that password for later starts. The admin token is then at
#   docker compose -f docker/compose.yaml exec meshwright cat /var/lib/meshwright/admin-token
name: meshwright

services:
  meshwright:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      DATABASE_URL: postgres://meshwright:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/meshwright
      # Passed on from your shell where set.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      # Holds the encryption key: without it, the secrets in the database cannot be read.
      - data:/var/lib/meshwright
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: meshwright
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=meshwright]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data

volumes:
  data:
  postgres:
