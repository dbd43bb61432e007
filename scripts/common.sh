# shellcheck shell=bash
# What the scripts share: packages, the choice of PostgreSQL, and scratch folders.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# No variable of the caller's may point a client at one of their own servers.
unset PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGSERVICE PGOPTIONS PGDATA

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Installs those of the named packages that are missing.
install_packages() {
	local package missing=() sudo=()
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || sudo=(sudo)
	echo "Installing ${missing[*]}" >&2
	"${sudo[@]}" apt-get update -qq >&2
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Puts the programs of the "unpack" lines of packages.txt on PATH, fetching those that are missing.
unpack_programs() {
	local folder=$root/build/unpacked program packages package
	export PATH=$PATH:$folder/usr/bin
	while read -r _ program packages; do
		mkdir -p "$folder"
		for package in $packages; do
			if ! command -v "$program" >/dev/null && apt-cache show "$package" &>/dev/null; then
				(cd "$folder" && apt-get download -qq "$package" && dpkg-deb -x ./*.deb . && rm ./*.deb)
			fi
		done
		command -v "$program" >/dev/null || die "no package has $program: run apt-get update"
	done < <(grep '^unpack ' "$root/scripts/packages.txt")
}

# Prints the newest major version that is installed, or else the distribution's own.
default_major() {
	local servers=(/usr/lib/postgresql/*/bin/postgres)
	if [[ -x ${servers[-1]} ]]; then
		printf '%s\n' "${servers[@]}" | cut -d/ -f5 | sort -n | tail -1
	else
		install_packages postgresql-common
		/usr/share/postgresql-common/supported-versions | tail -1
	fi
}

# Installs the named groups of packages.txt, and sets PG_CONFIG unless the caller has.
require() {
	local groups=" $* " group names packages=() major
	if [[ -z ${PG_CONFIG:-} ]]; then
		major=$(default_major)
		export PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
		groups+="server "
	else
		major=$("$PG_CONFIG" --version | grep -oE '[0-9]+' | head -1)
	fi
	((major >= 15)) || die "PostgreSQL $major is too old: install 15 or later, or set PG_CONFIG"
	while read -r group names; do
		[[ $groups != *" $group "* ]] || read -ra packages <<<"${packages[*]} ${names//@/$major}"
	done <"$root/scripts/packages.txt"
	install_packages "${packages[@]}"
}

# Installs what a folder's package.json names. Debian's Node.js conflicts with any other.
npm_install() {
	command -v npm >/dev/null || require node
	env -C "$1" npm install --loglevel=error --no-package-lock --no-audit --ignore-scripts >&2
}

# Runs a command as a user that PostgreSQL accepts, which root is not.
as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME="$scratch" "$@"
	else
		"$@"
	fi
}

# Sets $scratch to a new folder of the server's user. On exit, a server that still runs
# in it is stopped and the folder is removed.
make_scratch() {
	scratch=$(mktemp -d -t hotcache.XXXXXX)
	trap remove_scratch EXIT
	((EUID != 0)) || chown nobody: "$scratch"
}

remove_scratch() {
	local pid_file
	cd /
	while read -r pid_file; do
		as_server_user "$("$PG_CONFIG" --bindir)/pg_ctl" stop -s -m immediate -D "${pid_file%/*}" || true
	done < <(find "$scratch" -name postmaster.pid)
	rm -rf "$scratch"
}

# Sets $build to the build folder for PG_CONFIG, COPT, FAULTS and SANITIZE, and $make to the
# command that builds there.
configure_build() {
	local cflags COPT=${COPT:-}
	[[ -z ${SANITIZE:-} ]] || COPT+=" -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
	build=$root/build/$("$PG_CONFIG" --version | cut -d' ' -f2)
	build+=-$(echo "$("$PG_CONFIG" --bindir) ${COPT:-}" | cksum | cut -d' ' -f1)${FAULTS:+-faults}
	mkdir -p "$build/include"

	# conda-forge's servers were built by a newer compiler than the system's, which is not
	# shipped with them, and against a C library that still had xlocale.h.
	[[ -e $build/include/xlocale.h ]] || echo '#include <locale.h>' >"$build/include/xlocale.h"
	cflags=$("$PG_CONFIG" --cflags)
	cflags="${cflags/-Wmissing-variable-declarations/} -idirafter include ${COPT:-}"

	# The path is relative because make cannot cope with a space in it.
	# shellcheck disable=SC2034
	make=(make -s -C "$build" -f ../../Makefile "-j$(nproc)" VPATH=../.. "PG_CONFIG=$PG_CONFIG"
	"CC=${CC:-gcc}" "CFLAGS=$cflags" "FAULTS=${FAULTS:-}")
}
