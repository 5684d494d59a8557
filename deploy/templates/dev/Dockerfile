FROM base
COPY packages /usr/share/berth/packages
RUN dpkg --status $(cat /usr/share/berth/packages) >/dev/null 2>&1 || { apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(cat /usr/share/berth/packages) && \
    apt-get clean; }
COPY --chmod=755 start-docker /usr/local/bin/
RUN usermod --append --groups docker user
CMD ["start-docker"]
HEALTHCHECK CMD ["sh", "-c", "sleep 1; test -e /run/docker.ready"]
