#!/bin/bash
# run.sh - boot a guest with four NUMA nodes and run the given programs' suites in it.
#
#   PIN_VM_KERNEL    an x86-64 kernel with NUMA, cgroups, hugetlb, swap and NVMe built in
#                    (default: Debian's cloud kernel, downloaded once and not installed)
#   PIN_VM_CACHE     where that download is kept (default: ~/.cache/pinalloc)
#   PIN_VM_REQUIRED  if set, a missing tool or kernel is a failure instead of a skip
set -euo pipefail

here=$(dirname "$0")
cache=${PIN_VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pinalloc}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

skip() {
	if [ -n "${PIN_VM_REQUIRED:-}" ]; then
		echo "FAIL: check-vm: $1" >&2
		exit 1
	fi
	echo "SKIP: check-vm: $1"
	exit 77
}

need() {
	command -v "$1" >/dev/null || skip "$1 was not found (Debian package $2)"
}

download_kernel() {
	local package
	package=$(LC_ALL=C apt-cache depends linux-image-cloud-amd64 2>/dev/null |
		awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2; exit }') || return
	[ -n "$package" ] || return
	echo "Downloading $package into $cache"
	(cd "$work" && apt-get -qq download "$package") &&
		dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$work/vmlinuz" &&
		mkdir -p "$cache" && mv "$work/vmlinuz" "$cache/vmlinuz"
}

# Copies a program into the guest, with its libraries and its loader.
add_program() {
	local library
	cp "$1" "$work/root/bin/"
	{ ldd "$1" 2>/dev/null || true; } | sed -n 's/.*=> \(\/.*\) (0x.*/\1/p' |
		while IFS= read -r library; do cp -fL "$library" "$work/root/lib/"; done
}

make_initramfs() {
	local program
	mkdir -p "$work"/root/{bin,dev,lib,lib64,proc,sys,tmp}
	install -m 755 "$here/init.sh" "$work/root/init"
	cp -L /lib64/ld-linux-x86-64.so.2 "$work/root/lib64/"
	# numactl brings libnuma, which the library loads by name.
	for program in "$(command -v busybox)" "$(command -v numactl)" "$@"; do
		add_program "$program"
	done
	ln -s busybox "$work/root/bin/sh"
	(cd "$work/root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initramfs"
}

# The layout is described in guest.h.  Emulation needs no privilege, and is quick enough.
boot() {
	local stage=$1
	truncate -s 256M "$work/disk"
	timeout --foreground 600 qemu-system-x86_64 -accel tcg -nodefaults -nic none -display none \
		-no-reboot -serial stdio -smp 4,sockets=4 -m 1024M \
		-object memory-backend-ram,id=ram0,size=448M -numa node,nodeid=0,cpus=0,memdev=ram0 \
		-numa node,nodeid=1,cpus=1 \
		-object memory-backend-ram,id=ram2,size=384M -numa node,nodeid=2,cpus=2-3,memdev=ram2 \
		-object memory-backend-ram,id=ram3,size=192M -numa node,nodeid=3,memdev=ram3 \
		-numa dist,src=0,dst=1,val=30 -numa dist,src=0,dst=2,val=20 \
		-numa dist,src=0,dst=3,val=40 -numa dist,src=1,dst=2,val=15 \
		-numa dist,src=1,dst=3,val=40 -numa dist,src=2,dst=3,val=30 \
		-drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" \
		-device nvme,drive=disk,serial=pinalloc \
		-kernel "$kernel" -initrd "$work/initramfs" \
		-append "console=ttyS0 quiet panic=-1 numa_balancing=disable PIN_VM_STAGE=$stage" \
		</dev/null | tee "$work/console"
	grep -q "^guest $stage: 0 failed" "$work/console"
}

[ "$(uname -m)" = x86_64 ] || skip "the guest runs this build, which is not for x86-64"
need qemu-system-x86_64 qemu-system-x86
need busybox busybox-static
need cpio cpio
need numactl numactl

kernel=${PIN_VM_KERNEL:-$cache/vmlinuz}
if [ ! -r "$kernel" ]; then
	if [ -n "${PIN_VM_KERNEL:-}" ]; then
		echo "FAIL: check-vm: PIN_VM_KERNEL names $kernel, which cannot be read" >&2
		exit 1
	fi
	download_kernel ||
		skip "apt-get could not download linux-image-cloud-amd64; name a kernel in PIN_VM_KERNEL"
fi

make_initramfs "$@"
result=PASS
# The memory controller serves one cgroup version at a time, so each has its own boot.
for stage in cgroup2 cgroup1; do
	boot "$stage" || result=FAIL
done
echo "$result: check-vm"
[ "$result" = PASS ]
