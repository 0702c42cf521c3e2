announce() { echo "== $* =="; }
export TOOLCHAIN=stable
