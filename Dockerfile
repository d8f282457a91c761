# Both daemons and their uninstall hooks. The charts choose the command.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/berth \
    && python -m pip --python /opt/berth/bin/python install --no-cache-dir --constraint constraints.txt .

FROM ${BASE}
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that a kubelet can tell that it is not root.
USER 65532:65532
CMD ["berthctl", "--help"]
