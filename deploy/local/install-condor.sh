#!/bin/bash
# Unpack Debian's HTCondor into FOLDER/root, installing nothing on the host. Usage: install-condor.sh FOLDER
# The programs are pointed at their own suite's loader and libraries, so they also run on an older Debian.
set -euo pipefail
suite=trixie
apt=$1/apt
root=$1/root
mkdir -p "$apt"/{lists/partial,cache/archives/partial,empty} "$root"
: > "$apt/status"

# The mirror that this machine already uses, in either of apt's two formats.
mirror=$(cat /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list 2>/dev/null |
  awk '/^(URIs:|deb) / && !/security/ && !found { for (i = 2; i <= NF; i++) if ($i ~ /:\//) { print $i; found = 1; break } }' || true)
[ -n "$mirror" ] || { echo "no Debian mirror is named in /etc/apt"; exit 1; }
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" > "$apt/sources.list"

options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/empty"
  -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt/cache")
apt-get "${options[@]}" update
apt-get "${options[@]}" install -y --download-only --no-install-recommends condor patchelf
for package in "$apt"/cache/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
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
