# shellcheck shell=bash
# What the set-up, lint and benchmark scripts share. Every step looks before it acts, so that a
# second run repeats nothing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=$(realpath -m "${FLOWRUN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/flowrun}")

say() { printf 'flowrun: %s\n' "$*" >&2; }

die() {
  say "$*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# As many jobs as cores and memory permit, allowing 3 GiB for a file that includes LibTorch.
job_count() {
  local kib limit jobs
  kib=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
  jobs=$(env -u OMP_NUM_THREADS nproc)
  if ((kib / (3 << 20) < jobs)); then jobs=$((kib / (3 << 20))); fi
  echo "${JOBS:-$((jobs > 0 ? jobs : 1))}"
}

# shellcheck source=tools/setup/packages.sh
source "$root/tools/setup/packages.sh"
# shellcheck source=tools/setup/torch.sh
source "$root/tools/setup/torch.sh"

# configure FOLDER [cmake arguments]: runs CMake, unless it has already run with these settings.
configure() {
  local folder=$1 torch settings
  shift
  recall_libtorch
  torch=$(provide_libtorch) || exit
  settings=$(printf '%s\n' "CXX=${CXX:-}" "LIBTORCH=$LIBTORCH" "$torch" "$@")
  if [[ -f $folder/CMakeCache.txt && $(cat "$folder/.settings" 2>/dev/null) == "$settings" ]]; then
    return
  fi
  # CMake reads CXX only when it has no cache.
  if [[ -n ${CXX:-} ]] && ! grep -qsxF "CXX=$CXX" "$folder/.settings"; then
    rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"
  fi
  rm -f "$folder/.settings"
  CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$folder" "-DLIBTORCH=$LIBTORCH" "$@"
  echo "$settings" >"$folder/.settings"
}

[[ $cache != *[\;:]* ]] || die "the cache path '$cache' holds ':' or ';'; set FLOWRUN_CACHE"
