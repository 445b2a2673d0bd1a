#!/bin/bash
# Unpack Debian's HTCondor into FOLDER/root. Usage: install-condor.sh FOLDER
set -euo pipefail
. "$(dirname "$0")/unpack-debian.sh"
fetch_lists "$1" trixie
unpack trixie condor patchelf
rm -r "$apt"

libraries=$root/usr/lib/$(uname -m)-linux-gnu
loader=$(ls "$libraries"/ld-linux-*.so.*)
for program in "$root"/usr/{bin,sbin}/condor_* "$root"/usr/libexec/condor/*; do
  [ -f "$program" ] && [ ! -L "$program" ] || continue
  # Fails on scripts and static programs, which need no change.
  "$loader" --library-path "$libraries" "$root/usr/bin/patchelf" --set-interpreter "$loader" --force-rpath \
    --set-rpath "$libraries:$libraries/condor:$root/usr/lib:$root/usr/lib/condor" "$program" 2>/dev/null || true
done
CONDOR_CONFIG=/dev/null "$root/usr/bin/condor_version"
