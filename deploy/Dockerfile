# One image for every role. Build it from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-bookworm AS build
COPY . /source
RUN python -m venv /opt/pombo && /opt/pombo/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home pombo
COPY --from=build /opt/pombo /opt/pombo
# The migration logs its user's name, which /etc/passwd lacks where a platform chooses another number.
ENV PATH=/opt/pombo/bin:$PATH PYTHONUNBUFFERED=1 USER=pombo
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/pombo
ENTRYPOINT ["pombo"]
CMD ["--help"]
