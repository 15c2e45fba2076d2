# From the repository's root: docker build -f deploy/Dockerfile -t agentd .
FROM python:3.11-slim AS build
# For a fleet: --build-arg EXTRAS=postgres,temporal
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/agentd \
    && /opt/agentd/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
# The base image ships no bytecode, and a read-only container could not keep any.
RUN python -m compileall -q -x 'site-packages|lib2to3/tests' /usr/local/lib/python3.11 \
    && useradd --uid 10001 --create-home --home-dir /var/lib/agentd agentd
COPY --from=build /opt/agentd /opt/agentd
ENV PATH=/opt/agentd/bin:$PATH
USER 10001
WORKDIR /var/lib/agentd
# agentd reaps and forwards signals as PID 1, so it needs no tini and no `docker run --init`.
ENTRYPOINT ["agentd"]
