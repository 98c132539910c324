# shellcheck shell=bash
# Sourced by the scripts beside it.

# Installs the named Debian packages, unless they are all there.
need_packages() {
  if [ "$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
  fi
}
