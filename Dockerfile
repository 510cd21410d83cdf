FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY operator operator
RUN python -m venv /opt/py-scheduler \
    && /opt/py-scheduler/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/py-scheduler /opt/py-scheduler
# Some libraries look up the user's name, so the user needs an entry.
RUN useradd --uid 65532 --user-group --no-create-home --shell /usr/sbin/nologin py-scheduler
ENV PATH=/opt/py-scheduler/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 10260
ENTRYPOINT ["py-scheduler"]
CMD ["run"]
