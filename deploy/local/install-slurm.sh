#!/bin/bash
# Unpack Debian's Slurm, munge and MariaDB into FOLDER/root. Usage: install-slurm.sh FOLDER SUITE
set -euo pipefail
. "$(dirname "$0")/unpack-debian.sh"
fetch_lists "$1" "$2" bookworm
unpack "$2" slurmctld slurmd slurmdbd slurm-client slurm-wlm-mysql-plugin munge mariadb-server patchelf
# With trixie's client library, 11.8.9, slurmdbd dies at its first query (error 5027). bookworm's works.
(cd "$apt/empty" && apt_get download libmariadb3/bookworm && dpkg-deb -x libmariadb3_*.deb "$root")
rm -r "$apt"

arch=$(uname -m)-linux-gnu
path=$root/usr/lib/$arch:$root/lib/$arch:$root/usr/lib/$arch/slurm-wlm
loader=$(find "$root"/{usr/,}lib/"$arch" -maxdepth 1 -name 'ld-linux-*.so.*' -print -quit 2>/dev/null || true)
patchelf() { "$loader" --library-path "$path" "$root/usr/bin/patchelf" --force-rpath --set-rpath "$path" "$@"; }

# Only these go on PATH: root/usr/bin also holds the suite's own shell tools, which do not run here.
mkdir "$1/bin"
for name in slurmctld slurmd slurmstepd slurmdbd sacct sacctmgr salloc sbatch scancel scontrol sinfo squeue sreport \
  srun sstat munge munged mariadbd mariadb-install-db my_print_defaults resolveip; do
  program=$(find "$root"/usr/{bin,sbin} -type f \( -name "$name" -o -name "$name-wlm" \) -print -quit)
  [ "$name" = mariadb-install-db ] || patchelf --set-interpreter "$loader" "$program"
  ln -s "$program" "$1/bin/$name"
done
for library in "$root/usr/lib/$arch"/slurm-wlm/*.so; do patchelf "$library"; done
ln -s "$root/usr/lib/$arch/slurm-wlm" "$1/plugins"
"$1/bin/slurmd" -V
