FROM base
COPY packages /usr/share/berth/packages
RUN dpkg --status $(cat /usr/share/berth/packages) >/dev/null 2>&1 || { apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(cat /usr/share/berth/packages) && \
    apt-get clean; }
COPY --chmod=755 code_interpreter.py /usr/local/bin/code-interpreter
USER user
WORKDIR /home/user
CMD ["code-interpreter"]
# It listens only once its first kernel has answered.
HEALTHCHECK CMD ["bash", "-c", "exec 3<> <(:); until : >/dev/tcp/127.0.0.1/49999; do read -t 0.5 -u 3; done"]
