FROM python:3.13-slim

# As a constraint, the lock file pins the versions of what the package needs.
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/requirements.txt /source \
    && useradd --uid 10001 --create-home quittance

USER 10001
WORKDIR /home/quittance
EXPOSE 8000
CMD ["quittance", "web", "--host", "0.0.0.0", "--port", "8000"]
