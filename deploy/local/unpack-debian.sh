# Sourced by the installers. Unpacks Debian's packages into FOLDER/root, installing nothing on the host.
# The programs are then pointed at their own suite's loader and libraries, so they also run on another Debian.

# fetch_lists FOLDER SUITE...    sets $root, and prepares `apt_get`
fetch_lists() {
  apt=$1/apt
  root=$1/root
  mkdir -p "$apt"/{lists/partial,cache/archives/partial,empty} "$root"
  : > "$apt/status"
  # The mirror that this machine already uses, in either of apt's two formats.
  mirror=$(cat /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list 2>/dev/null |
    awk '/^(URIs:|deb) / && !/security/ && !found { for (i = 2; i <= NF; i++) if ($i ~ /:\//) { print $i; found = 1; break } }' || true)
  [ -n "$mirror" ] || { echo "no Debian mirror is named in /etc/apt"; exit 1; }
  for each in $(printf '%s\n' "${@:2}" | uniq); do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $each main"
  done > "$apt/sources.list"
  apt_get update
}

apt_get() {
  apt-get -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/empty" \
    -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt/cache" "$@"
}

# unpack SUITE PACKAGE...    with all that they depend on
unpack() {
  apt_get install -t "$1" -y --download-only --no-install-recommends "${@:2}"
  for package in "$apt"/cache/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
}
