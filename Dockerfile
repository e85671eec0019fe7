# docker build --build-arg STACK=tf1 .     STACK is tf1, tf2.3 or tf2.
# BASE may name any image that has the stack's Python, with pip, as `python`.
# The pinned wheels exist only for x86-64, so the images name that platform. An Arm host emulates it.
ARG STACK=tf2
ARG BASE=python-for-${STACK}

FROM --platform=linux/amd64 python:3.7-slim AS python-for-tf1
FROM --platform=linux/amd64 python:3.8-slim AS python-for-tf2.3
FROM --platform=linux/amd64 python:3.11-slim AS python-for-tf2

FROM --platform=linux/amd64 ${BASE}
ARG STACK
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 MPLCONFIGDIR=/tmp/matplotlib

# An empty stand-in for the package installs the dependencies, so editing code keeps this layer.
COPY setup.py pyproject.toml constraints/${STACK}.txt /src/
RUN cd /src && mkdir tfharness && echo '__version__ = "0"' > tfharness/__init__.py && touch README.md \
    && python -m pip install --quiet -c ${STACK}.txt . && rm -r tfharness build \
    && useradd --create-home --uid 1000 trainer && install -d -m 777 /data

COPY . /src
RUN python -m pip install --quiet --no-deps /src && rm -r /src

USER trainer
WORKDIR /data
ENTRYPOINT ["deepmimic"]
CMD ["run", "backflip", "--headless"]
