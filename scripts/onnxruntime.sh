# shellcheck shell=bash
# Functions for the scripts that build the ONNX Runtime plug-in to source.

# ensure_conda_packages FOLDER PACKAGE... sees that FOLDER is a conda environment with these packages. It installs from
# conda-forge only what is missing.
ensure_conda_packages() {
  local folder=$1 package name missing=() action=install
  for package in "${@:2}"; do
    name=${package%%=*}
    compgen -G "$folder/conda-meta/$name-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if [[ ! -d $folder/conda-meta ]]; then
    if [[ -e $folder && -n $(ls -A "$folder") ]]; then
      echo "$folder exists and is not a conda environment. Name one, or a new folder." >&2
      return 2
    fi
    action=create
  fi
  local manager
  for manager in micromamba mamba conda; do
    command -v $manager >/dev/null || continue
    echo "Installing into $folder from conda-forge: ${missing[*]}" >&2
    [[ $action == install || ! -d $folder ]] || rmdir "$folder"
    $manager $action --yes --quiet --prefix "$folder" --override-channels -c conda-forge "${missing[@]}" >&2
    return
  done
  echo "These come from conda-forge, which needs micromamba, mamba or conda, and none is on the PATH: ${missing[*]}" >&2
  echo "Install one, or build against your own ONNX Runtime as docs/onnxruntime.md describes." >&2
  return 2
}

# ensure_onnxruntime FOLDER [PACKAGE]... does so for ONNX Runtime in C++ and Python, what the examples import, and the
# packages named.
ensure_onnxruntime() {
  ensure_conda_packages "$1" onnxruntime-cpp=1.24=\*cpu onnxruntime=1.24=\*cpu onnx numpy pillow "${@:2}"
}
