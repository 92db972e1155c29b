FROM python:3.11-slim-bookworm

# Mesa draws the clips, with no display and no GPU.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libegl1 libgl1 libgl1-mesa-dri \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
# Name torch's CPU index here to save several GB.
ARG TORCH_INDEX=
RUN pip install --no-cache-dir --constraint /source/constraints.txt ${TORCH_INDEX:+--index-url $TORCH_INDEX} torch \
    && pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && rm -rf /source

RUN useradd --create-home --uid 10001 rlhf
USER rlhf
WORKDIR /home/rlhf
ENV MUJOCO_GL=egl PYTHONUNBUFFERED=1

ENTRYPOINT ["rlhf"]
CMD ["--help"]
