# shellcheck shell=bash disable=SC2034
# The Debian packages that each job needs, and how to install them. Other scripts source this one.

BUILD_PACKAGES=(g++ cmake ninja-build libxbyak-dev libcpu-features-dev libcli11-dev nlohmann-json3-dev)
TEST_PACKAGES=(libgtest-dev libgmock-dev librapidcheck-dev libzydis-dev libgemmlowp-dev libpthreadpool-dev libtbb-dev)
SANITIZER_PACKAGES=(clang-19 libclang-rt-19-dev libomp-19-dev llvm-19)
PACKAGING_PACKAGES=(git pkgconf file dpkg-dev gdb)
LINT_PACKAGES=(git clang-19 clang-format-19 clang-tidy-19 libclang-19-dev llvm-19-dev libomp-19-dev libgtest-dev
  shellcheck python3-venv)
EMULATOR_PACKAGES=(busybox-static cpio genisoimage isolinux syslinux-common)

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and there is no sudo. Run it as root, then try again: $*" >&2
    return 1
  fi
}

# install_packages PACKAGE... installs the Debian packages that are missing, and says which.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Assuming that this system's equivalents are installed: $*" >&2
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  # One unreachable source of several should not stop the rest: if it matters, the installation says so.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" >/dev/null
}
